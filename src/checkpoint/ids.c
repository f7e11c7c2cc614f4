/* Reading a sequence of token ids, from text or from a tensor file. */
#include "checkpoint/npy.h"
#include "checkpoint/store.h"

#include <stdlib.h>
#include <string.h>
#include <vkmoe/tokens.h>

enum { END = -1, MAX_SHOWN_BYTES = 32, SAFETENSORS_JSON_AT = 8 };

typedef struct scanner {
    vkmoe_bytes text;
    size_t unit; /* the bytes of a character: 2 in UTF-16, which Windows PowerShell writes */
    size_t at, line, column;
} scanner;

/* Whatever is not printable ASCII or white space reads as '?'. */
static int peek(const scanner *in) {
    if (in->at >= in->text.size) return END;
    if (in->unit > in->text.size - in->at) return '?';
    const uint64_t code = vkmoe_unsigned_read(in->text.data + in->at, in->unit);
    return (code >= '\t' && code <= '\r') || (code >= ' ' && code <= '~') ? (int)code : '?';
}

static void advance(scanner *in) {
    if (peek(in) == '\n') in->line++, in->column = 0;
    in->at += in->unit, in->column++;
}

static bool is_space(int character) { return character != END && character <= ' '; }

static void skip_spaces(scanner *in) {
    while (is_space(peek(in))) advance(in);
}

/* Passes over the mark, if it is next, and over the white space after it. */
static bool take(scanner *in, char mark) {
    if (peek(in) != mark) return false;
    advance(in);
    skip_spaces(in);
    return true;
}

static bool ends_word(int character) { return character <= ' ' || strchr(",[]", character); }

/* Names the place and the word that starts there. */
static vkmoe_status refuse(scanner in, const char *problem, vkmoe_error *error) {
    const size_t line = in.line, column = in.column;
    char word[MAX_SHOWN_BYTES + 1] = "";
    for (size_t i = 0; i < MAX_SHOWN_BYTES && peek(&in) != END; i++, advance(&in)) {
        if (i && (ends_word(word[0]) || ends_word(peek(&in)))) break;
        word[i] = (char)peek(&in);
    }
    if (!*word) return VKMOE_REFUSE(error, "line %zu, column %zu: a ']' is missing", line, column);
    return VKMOE_REFUSE(error, "line %zu, column %zu: '%s' %s", line, column, word, problem);
}

static vkmoe_status take_id(scanner *in, uint32_t vocabulary, int32_t *id, vkmoe_error *error) {
    const scanner start = *in;
    uint64_t value = 0;
    for (int digit; (digit = peek(in) - '0') >= 0 && digit <= 9; advance(in))
        if (value < vocabulary) value = 10 * value + (uint64_t)digit;
    if (in->at == start.at || !ends_word(peek(in)))
        return refuse(start, "is not an id, which is a whole number from 0", error);
    if (value >= vocabulary) {
        char problem[80];
        snprintf(problem, sizeof problem, "is outside the vocabulary, whose ids are 0 to %u",
                 vocabulary - 1);
        return refuse(start, problem, error);
    }
    *id = (int32_t)value;
    skip_spaces(in);
    return VKMOE_OK;
}

static vkmoe_status append(vkmoe_ids *list, int32_t id, vkmoe_error *error) {
    if (list->count == INT32_MAX)
        return VKMOE_REFUSE(error, "there are more than %d ids", INT32_MAX);
    /* The array is full whenever its count is a power of two. */
    if (!(list->count & (list->count - 1))) {
        int32_t *grown = realloc(list->ids, (2 * (size_t)list->count + 1) * sizeof *grown);
        if (!grown) return VKMOE_FAIL_MEMORY(error);
        list->ids = grown;
    }
    list->ids[list->count++] = id;
    return VKMOE_OK;
}

static vkmoe_status scan(vkmoe_bytes text, uint32_t vocabulary, vkmoe_ids *list,
                         vkmoe_error *error) {
    scanner in = {text, .unit = 1, .line = 1, .column = 1};
    if (vkmoe_bytes_start_with(text, "\xef\xbb\xbf")) in.at = 3;
    else if (vkmoe_bytes_start_with(text, "\xff\xfe")) in.at = in.unit = 2;
    size_t brackets = 0;
    for (skip_spaces(&in); take(&in, '[');) brackets++;
    while (peek(&in) != END && peek(&in) != ']') {
        int32_t id = 0;
        VKMOE_TRY(take_id(&in, vocabulary, &id, error));
        VKMOE_TRY(append(list, id, error));
        take(&in, ',');
    }
    while (brackets && take(&in, ']')) brackets--;
    if (brackets || peek(&in) != END)
        return refuse(in, "does not belong to one list of ids", error);
    return list->count ? VKMOE_OK : VKMOE_REFUSE(error, "there are no ids");
}

static vkmoe_status begin(uint32_t vocabulary, vkmoe_ids *list, vkmoe_error *error) {
    VKMOE_REQUIRE(list, error);
    *list = (vkmoe_ids){0};
    return vkmoe_count_validate("vocabulary", vocabulary, 1, INT32_MAX, error);
}

vkmoe_status vkmoe_ids_parse(const char *text, uint32_t vocabulary, vkmoe_ids *list,
                             vkmoe_error *error) {
    VKMOE_TRY(begin(vocabulary, list, error));
    VKMOE_REQUIRE(text, error);
    const vkmoe_status status =
        scan((vkmoe_bytes){(const uint8_t *)text, strlen(text)}, vocabulary, list, error);
    if (status != VKMOE_OK) vkmoe_ids_free(list);
    return status;
}

static vkmoe_status read_tensor(const vkmoe_tensor_file *file, uint32_t vocabulary, vkmoe_ids *list,
                                vkmoe_error *error) {
    const vkmoe_tensor *tensor = vkmoe_tensor_file_find(file, VKMOE_TOKEN_IDS);
    if (!tensor)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "%s: the ids must be in a tensor named " VKMOE_TOKEN_IDS, file->path);
    const uint64_t count = vkmoe_shape_count(&tensor->shape, tensor->shape.rank);
    if (tensor->type.element != VKMOE_ELEMENT_INTEGER || !count || count > INT32_MAX ||
        count != vkmoe_shape_columns(&tensor->shape))
        return VKMOE_FAIL_TENSOR(error, VKMOE_ERROR_FILE, tensor,
                                 "one row of 1 to %d ids, in I32 or I64", INT32_MAX);
    uint32_t *ids;
    const vkmoe_status status = vkmoe_tensor_read_counts(tensor, vocabulary - 1, &ids, error);
    *list = (vkmoe_ids){(int32_t *)ids, (uint32_t)count};
    return status;
}

static bool holds_tensors(vkmoe_bytes file) {
    const uint8_t *data = file.data;
    return vkmoe_bytes_start_with(file, VKMOE_NPY_MAGIC) ||
           (file.size > SAFETENSORS_JSON_AT && !data[SAFETENSORS_JSON_AT - 1] &&
            data[SAFETENSORS_JSON_AT] == '{');
}

static vkmoe_status read_file(vkmoe_tensor_file *file, uint32_t vocabulary, vkmoe_ids *list,
                              vkmoe_error *error) {
    VKMOE_TRY_IN(vkmoe_file_map(file->path, &file->mapping, error), "%s", file->path);
    if (!holds_tensors(file->mapping)) {
        const vkmoe_status status = scan(file->mapping, vocabulary, list, error);
        return vkmoe_file_blame(file->path,
                                status == VKMOE_ERROR_ARGUMENT ? VKMOE_ERROR_FILE : status, error);
    }
    vkmoe_tensor_file_close(file);
    VKMOE_TRY(vkmoe_store_open_file(file, VKMOE_TOKEN_IDS, error));
    return read_tensor(file, vocabulary, list, error);
}

vkmoe_status vkmoe_ids_read(const char *path, uint32_t vocabulary, vkmoe_ids *list,
                            vkmoe_error *error) {
    VKMOE_TRY(begin(vocabulary, list, error));
    VKMOE_REQUIRE(path, error);
    vkmoe_tensor_file file = {.path = (char *)path};
    vkmoe_status status = read_file(&file, vocabulary, list, error);
    status = vkmoe_mapping_check(file.mapping.data, status, error);
    vkmoe_tensor_file_close(&file);
    if (status != VKMOE_OK) vkmoe_ids_free(list);
    return status;
}

void vkmoe_ids_free(vkmoe_ids *list) {
    if (!list) return;
    free(list->ids);
    *list = (vkmoe_ids){0};
}
