#include "ranks.h"

#include <string.h>

#include "common/batch.h"
#include "common/describe.h"

int own_rank(void) {
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

int rank_count(void) {
    int count;
    MPI_Comm_size(MPI_COMM_WORLD, &count);
    return count;
}

int worst_code(int code) {
    MPI_Allreduce(MPI_IN_PLACE, &code, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    return code;
}

int shared_outcome(vkmoe_status status, const vkmoe_error *error) {
    if (status == VKMOE_OK) return EXIT_OK;
    return own_rank() ? EXIT_FAILED : FAIL("%s", error->message);
}

int own_outcome(vkmoe_status status, vkmoe_error *error) {
    return shared_outcome(vkmoe_mpi_agree(MPI_COMM_WORLD, status, error), error);
}

static vkmoe_error held;

void hold_complaints(void) { complaints_divert(&held); }

int held_outcome(int code) {
    complaints_divert(NULL);
    return own_outcome(code == EXIT_OK ? VKMOE_OK : VKMOE_ERROR_FILE, &held);
}

static uint32_t rank_on_machine(void) {
    MPI_Comm machine;
    int rank;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &rank);
    MPI_Comm_free(&machine);
    return (uint32_t)rank;
}

/* Empty where none can be listed; opening then says why. */
static line best_devices(void) {
    vkmoe_device_info devices[VKMOE_MAX_DEVICES];
    uint32_t count;
    vkmoe_device_kind best = VKMOE_DEVICE_SOFTWARE;
    vkmoe_devices_list(devices, &count, NULL);
    for (uint32_t i = 0; i < count; i++) best = devices[i].kind > best ? devices[i].kind : best;
    line list = {""};
    for (uint32_t i = 0; i < count; i++)
        if (devices[i].kind == best) line_add_item(&list, ",", "%u", i);
    return list;
}

static line item_in_turn(const char *list, uint32_t turn) {
    uint32_t count = 1;
    for (const char *at = list; *at; at++) count += *at == ',';
    for (turn %= count; turn; turn--) list += strcspn(list, ",") + 1;
    list += strspn(list, " ");
    return line_of("%.*s", (int)strcspn(list, ","), list);
}

int open_rank_device(const options *given, vkmoe_device **device) {
    const line list = given->device.device ? line_of("%s", given->device.device) : best_devices();
    const line name = item_in_turn(list.text, rank_on_machine());
    vkmoe_error error = {"its device did not open"};
    const bool opened = open_device(given, name.text, device) == EXIT_OK;
    TRY(own_outcome(opened ? VKMOE_OK : VKMOE_ERROR_DEVICE, &error));
    const vkmoe_device_info *info = vkmoe_device_get_info(*device);
    const bool fell_back = !given->device.device && info->kind == VKMOE_DEVICE_SOFTWARE;
    const int place = rank_count() - own_rank(); /* the lowest such rank speaks for all */
    if (worst_code(fell_back ? place : 0) == place) warn_of_software(info);
    return EXIT_OK;
}

int verify_ranks(const options *given, const vkmoe_weights *weights, const vkmoe_batch *batch,
                 uint32_t most, double *worst) {
    vkmoe_error error;
    vkmoe_verdict verdict = {0};
    vkmoe_status status = batch_verify(weights, batch, most, given->precision, &verdict, &error);
    if (status == VKMOE_OK && !verdict.passed)
        status =
            VKMOE_FAIL(&error, VKMOE_ERROR_DEVICE, "its result differs from the CPU reference: %s",
                       verdict_line(&verdict, given->precision).text);
    MPI_Allreduce(&verdict.error, worst, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return own_outcome(status, &error);
}

vkmoe_mpi_traffic total_traffic(const vkmoe_mpi_layer *layer) {
    vkmoe_mpi_traffic total = vkmoe_mpi_layer_get_traffic(layer);
    uint64_t sums[] = {total.sent_tokens, total.sent_bytes, total.returned_bytes};
    MPI_Allreduce(MPI_IN_PLACE, sums, VKMOE_COUNT(sums), MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &total.most_ranks, 1, MPI_UINT32_T, MPI_MAX, MPI_COMM_WORLD);
    total.sent_tokens = sums[0], total.sent_bytes = sums[1], total.returned_bytes = sums[2];
    return total;
}

line rank_traffic_line(const vkmoe_mpi_traffic *traffic) {
    return line_of("%s sent, %s returned; a token reached at most %s",
                   bytes_line(traffic->sent_bytes).text, bytes_line(traffic->returned_bytes).text,
                   plural_line(traffic->most_ranks, "rank").text);
}

void put_rank_traffic(json_object *object, const vkmoe_mpi_traffic *traffic) {
    put_count(object, "sent_tokens", traffic->sent_tokens);
    put_count(object, "sent_bytes", traffic->sent_bytes);
    put_count(object, "returned_bytes", traffic->returned_bytes);
    put_count(object, "most_ranks", traffic->most_ranks);
    put_count(object, "rounds", traffic->rounds);
}
