"""What cpack builds."""

import os
import shutil

from package import BUILD, BUILD_TYPE, VERSION, PackageTest, run


def files(folder):
    return {path.name for path in folder.rglob("*") if not path.is_dir()}


class ArchivesTest(PackageTest):
    def pack(self, generator, pattern):
        cpack = [os.environ["CMAKE_CPACK_COMMAND"], "-C", BUILD_TYPE, "-G", generator]
        run(*cpack, "-B", self.folder, "--config", BUILD / "CPackConfig.cmake")
        [archive] = self.folder.glob(pattern)
        return archive

    def check_tree(self, tree):
        self.install()
        self.assertEqual(files(tree), files(self.prefix))
        self.assertEqual(run(tree / "bin/vkmoe", "--version"), f"vkmoe {VERSION}\n")

    def test_tarball(self):
        archive = self.pack("TGZ", "*.tar.gz")
        run("tar", "-xf", archive, "-C", self.folder)
        self.check_tree(self.folder / archive.name.removesuffix(".tar.gz"))

    def test_debian_package(self):
        if not shutil.which("dpkg-shlibdeps"):
            self.skipTest("needs Debian's dpkg-dev")
        archive = self.pack("DEB", "*.deb")
        depends = run("dpkg-deb", "--field", archive, "Depends")
        for name in "libc6", "libjson-c", "libvulkan1":
            self.assertIn(name, depends)
        run("dpkg-deb", "--extract", archive, self.folder / "root")
        self.check_tree(self.folder / "root/usr")
