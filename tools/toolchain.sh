# shellcheck shell=bash
# Installs and locates what the build needs. The scripts source this in the repository's root.

toolchain=$PWD/.toolchain
cores=$(getconf _NPROCESSORS_ONLN)
mapfile -t matrix_packages <cmake/conda-packages.txt

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# Runs a command, and shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) && return
    echo "$output" >&2
    fail "this failed: $*"
}

has_header() {
    "${CC:-cc}" -E ${VULKAN_SDK:+"-I$VULKAN_SDK/include"} -include "$1" -x c /dev/null
}

# Looks for what a Debian package provides, so that a copy from elsewhere counts too.
is_present() {
    local PATH=${VULKAN_SDK:+$VULKAN_SDK/bin:}$PATH:/sbin
    case $1 in
    gcc) command -v "${CC:-cc}" ;;
    libc6-dev) has_header stdio.h ;;
    libvulkan-dev) has_header vulkan/vulkan_core.h ;;
    libvulkan-volk-dev) has_header volk.h || has_header volk/volk.h ;;
    glslang-tools) command -v glslang || command -v glslangValidator ;;
    spirv-tools) command -v spirv-val ;;
    g++) command -v "${CXX:-c++}" ;;
    dpkg-dev) command -v dpkg-shlibdeps || ! command -v dpkg ;;
    gcc-mingw-w64-x86-64-win32) command -v x86_64-w64-mingw32-gcc ;;
    wine64) [[ -x /usr/lib/wine/wine64 ]] || command -v wine64 ;;
    libjson-c-dev) pkg-config --exists json-c ;;
    libdrm-dev) pkg-config --exists libdrm ;;
    libglfw3-dev) pkg-config --exists glfw3 ;;
    libpng-dev) pkg-config --exists libpng ;;
    libopenmpi-dev) command -v mpicc ;;
    openmpi-bin) command -v mpirun ;;
    xvfb) command -v xvfb-run ;;
    check) pkg-config --exists check ;;
    ca-certificates) [[ -s /etc/ssl/certs/ca-certificates.crt ]] ;;
    python3) python3 -c 'import unittest' ;;
    python3-venv) python3 -c 'import ensurepip' ;;
    python3-dev) [[ -f $(python3 -c 'import sysconfig as s; print(s.get_path("include"))')/Python.h ]] ;;
    libvulkan1) ldconfig -p | grep libvulkan.so.1 ;;
    mesa-vulkan-drivers) ldconfig -p | grep libvulkan_lvp ;;
    vulkan-validationlayers) [[ ${VULKAN_SDK-} ]] || ldconfig -p | grep VkLayer_khronos_validation ;;
    *) command -v "$1" ;;
    esac &>/dev/null
}

# need PACKAGE...: installs those that are missing.
need() {
    local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    for package; do is_present "$package" || missing+=("$package"); done
    ((${#missing[@]})) || return 0
    is_present apt-get || fail "install what Debian calls ${missing[*]}, then run this again"
    if ((EUID != 0)); then
        is_present sudo || fail "as root, run: apt-get install ${missing[*]}"
        apt=(sudo "${apt[@]}")
    fi
    echo "Installing ${missing[*]}"
    # One unreachable source should not stop the install, which fails by itself if it matters.
    "${apt[@]}" update || true
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# apt-get with the sources and the state in the current folder, apart from the system's.
private_apt() {
    apt-get -qq -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=- \
        -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" "$@"
}

# enter_private_apt FOLDER deb|deb-src SUITE: goes to a new folder, where private_apt sees that
# suite of the system's own mirror.
enter_private_apt() {
    local mirror
    # shellcheck disable=SC2016 # apt expands it
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' |
        sed -n 1p)
    [[ $mirror ]] || fail "needs Debian 12: apt has no source for bookworm"
    rm -rf "$1"
    mkdir -p "$1/lists/partial"
    cd "$1" || exit
    echo "$2 $mirror $3 main" >sources.list
    quietly private_apt update
}

# need_from_conda FOLDER NAME=VERSION...: makes an environment with these, unless it has them.
need_from_conda() {
    local folder=$1 package
    shift
    for package; do
        compgen -G "$folder/conda-meta/${package/=/-}*.json" >/dev/null && continue
        if is_present apt-get; then need ca-certificates; fi
        echo "Installing $* from conda-forge into ${folder#"$PWD"/}"
        rm -rf "$folder"
        quietly micromamba create -y -p "$folder" --override-channels -c conda-forge "$@"
        return
    done
}

# configure FOLDER OPTION...: runs CMake, which is made to forget where it found Vulkan before.
configure() {
    cmake -U CMAKE_PREFIX_PATH -U VKMOE_GLSLANG -U VKMOE_VULKAN_INCLUDE -U VKMOE_VOLK_DIR \
        -U VKMOE_GGML -B "$@"
}

system_builds_matrix_kernels() {
    configure "$toolchain/probe" -DVKMOE_CORE_ONLY=ON -DVKMOE_CONDA=OFF &>/dev/null
}

# cached_options NAME...: prints what build/ has for these variables, as a CMake option a line.
cached_options() {
    local name
    for name; do sed -n "s/^$name:[A-Z]*=/-D$name=/p" build/CMakeCache.txt; done
}

# Writes the file that puts conda-forge's lavapipe and validation layer in place of the system's.
# Other drivers stay visible, and a list of drivers that the user has set is left alone.
write_environment() {
    local from=$1/share/vulkan layer=VkLayer_khronos_validation
    # The loader hides drivers by file name, so the new lavapipe needs another one.
    cp "$from"/icd.d/lvp_icd.*.json "$toolchain/lavapipe.json"
    cat >"$toolchain/env" <<END
if [ -z "\${VK_DRIVER_FILES-}\${VK_ICD_FILENAMES-}" ]; then
    export VK_ADD_DRIVER_FILES="$toolchain/lavapipe.json" VK_LOADER_DRIVERS_DISABLE='lvp_icd*'
fi
END
    [[ -f $from/explicit_layer.d/$layer.json ]] || return 0
    # With a bare library name, the loader would take the system's layer or none.
    mkdir -p "$toolchain/layer"
    sed "s|\"lib$layer|\"$1/lib/lib$layer|" "$from/explicit_layer.d/$layer.json" \
        >"$toolchain/layer/$layer.json"
    # The layer fails to load once a system driver has brought in the system's older C++ library.
    ln -sf "$1"/lib/{libstdc++.so.6,libgcc_s.so.1} "$toolchain/layer"
    cat >>"$toolchain/env" <<END
export VK_LAYER_PATH="$toolchain/layer"
export LD_LIBRARY_PATH="$toolchain/layer\${LD_LIBRARY_PATH:+:\$LD_LIBRARY_PATH}"
END
}

need_for_build() {
    need gcc libc6-dev make cmake pkg-config
    need libjson-c-dev libvulkan1 libvulkan-dev libvulkan-volk-dev glslang-tools
}

# prepare_build [--validation] OPTION...: installs the toolchain, and the validation layer if asked,
# and configures build/ with the CMake options.
prepare_build() {
    local conda=$toolchain/vulkan validation='' matrix=ON
    if [[ ${1-} == --validation ]]; then validation=1 && shift; fi
    need_for_build
    rm -f "$toolchain/env"
    system_builds_matrix_kernels || matrix=OFF
    if [[ $matrix == OFF ]] && is_present micromamba; then
        matrix=ON
        need_from_conda "$conda" "${matrix_packages[@]}" mesa-lavapipe=26.2.3 \
            ${validation:+vulkan-validation-layers=1.4.341}
        write_environment "$conda"
        set -- -DVKMOE_GLSLANG="$conda/bin/glslang" -DVKMOE_VULKAN_INCLUDE="$conda/include" "$@"
    elif [[ $validation ]]; then
        need vulkan-validationlayers
    fi
    quietly configure build -DVKMOE_MATRIX_KERNELS=$matrix "$@"
}

build() {
    echo "Building $1"
    quietly cmake --build build -j "$cores" --target "$1"
}

# Sees to it that build/vkmoe finds a device in a plain shell, then adds conda-forge's lavapipe.
prepare_devices() {
    build/vkmoe devices &>/dev/null || need mesa-vulkan-drivers
    # shellcheck source=/dev/null
    if [[ -f $toolchain/env ]]; then source "$toolchain/env"; fi
}

say_if_matrix_kernels_are_missing() {
    grep -q VKMOE_MATRIX_KERNELS=1 build/compile_commands.json && return
    cat <<END

This build has no matrix kernels, which speed up large batches on GPUs with matrix units: the
system's glslang or Vulkan headers are too old. Install micromamba or the Vulkan SDK, then run
this again.
END
}
