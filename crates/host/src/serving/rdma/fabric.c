// One connected endpoint of libfabric. Its interface is inline functions, which Rust cannot call.
// Functions return a negative error of libfabric's, or else what link.rs expects.

#include <dlfcn.h>
#include <netinet/in.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#define TRY(call)                          \
    do {                                   \
        long result_ = (call);             \
        if (result_ < 0) return (int)result_; \
    } while (0)

#define CLOSE(object) \
    if (object) fi_close(&(object)->fid)

enum { WRITE_SECONDS = 30 };

static struct {
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_strerror) *strerror;
} library;

// Comes once, before all else, and tells whether it has worked. The library is not linked because some of
// its providers, on being loaded, wait for a fifth of a second and take over the process's signals.
int sealstone_fabric_load(void) {
    struct sigaction actions[NSIG] = {0};
    for (int number = 1; number < NSIG; number++) sigaction(number, NULL, &actions[number]);
    void *handle = dlopen("libfabric.so.1", RTLD_NOW);
    for (int number = 1; number < NSIG; number++) sigaction(number, &actions[number], NULL);
#define FIND(name) (library.name = dlsym(handle, "fi_" #name))
    return handle && FIND(dupinfo) && FIND(fabric) && FIND(freeinfo) && FIND(getinfo) && FIND(strerror);
}

const char *sealstone_fabric_explain(int error) { return library.strerror(-error); }

struct link {
    char *buffer;
    size_t half_bytes;
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_eq *events;
    struct fid_pep *listener;
    struct fid_domain *domain;
    struct fid_cq *completions;
    struct fid_ep *endpoint;
    struct fid_mr *incoming, *outgoing;
    // The length of a frame that has come and has not been told of, or 0.
    int arrived;
    int is_writing;
};

struct link *sealstone_link_new(char *buffer, size_t half_bytes) {
    struct link *link = calloc(1, sizeof *link);
    if (link) *link = (struct link){.buffer = buffer, .half_bytes = half_bytes};
    return link;
}

static int open_fabric(struct link *link, const char *node, const char *port, uint64_t flags) {
    struct fi_info *hints = library.dupinfo(NULL);
    if (!hints) return -FI_ENOMEM;
    hints->caps = FI_MSG | FI_RMA | FI_RECV | FI_WRITE | FI_REMOTE_WRITE;
    hints->mode = FI_RX_CQ_DATA;
    hints->ep_attr->type = FI_EP_MSG;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    hints->domain_attr->cq_data_size = 4;
    int found = library.getinfo(FI_VERSION(1, 11), node, port, flags, hints, &link->info);
    library.freeinfo(hints);
    TRY(found);
    TRY(library.fabric(link->info->fabric_attr, &link->fabric, NULL));
    return fi_eq_open(link->fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_UNSPEC}, &link->events, NULL);
}

static int await(struct link *link, uint32_t wanted, int timeout_ms, struct fi_eq_cm_entry *entry) {
    uint32_t event;
    long read = fi_eq_sread(link->events, &event, entry, sizeof *entry, timeout_ms, 0);
    if (read == -FI_EAGAIN) return -FI_ETIMEDOUT;
    return read >= 0 && event == wanted ? 0 : -FI_ECONNREFUSED;
}

// With some providers, verbs among them, immediate data uses up a posted receive.
static int expect_frame(struct link *link) {
    if (!(link->info->rx_attr->mode & FI_RX_CQ_DATA)) return 0;
    return (int)fi_recv(link->endpoint, NULL, 0, NULL, 0, NULL);
}

static int open_endpoint(struct link *link) {
    size_t half = link->half_bytes;
    TRY(fi_domain(link->fabric, link->info, &link->domain, NULL));
    TRY(fi_cq_open(link->domain, &(struct fi_cq_attr){.size = 8, .format = FI_CQ_FORMAT_DATA}, &link->completions, NULL));
    TRY(fi_mr_reg(link->domain, link->buffer, half, FI_REMOTE_WRITE, 0, 1, 0, &link->incoming, NULL));
    TRY(fi_mr_reg(link->domain, link->buffer + half, half, FI_WRITE, 0, 2, 0, &link->outgoing, NULL));
    TRY(fi_endpoint(link->domain, link->info, &link->endpoint, NULL));
    TRY(fi_ep_bind(link->endpoint, &link->events->fid, 0));
    TRY(fi_ep_bind(link->endpoint, &link->completions->fid, FI_TRANSMIT | FI_RECV));
    TRY(fi_enable(link->endpoint));
    return expect_frame(link);
}

// Returns the port.
int sealstone_link_listen(struct link *link, const char *node) {
    union {
        struct sockaddr_in narrow;
        struct sockaddr_in6 wide;
    } name;
    size_t name_bytes = sizeof name;
    TRY(open_fabric(link, node, "0", FI_SOURCE));
    TRY(fi_passive_ep(link->fabric, link->info, &link->listener, NULL));
    TRY(fi_pep_bind(link->listener, &link->events->fid, 0));
    TRY(fi_listen(link->listener));
    TRY(fi_getname(&link->listener->fid, &name, &name_bytes));
    return ntohs(name.narrow.sin_family == AF_INET ? name.narrow.sin_port : name.wide.sin6_port);
}

int sealstone_link_accept(struct link *link, int timeout_ms) {
    struct fi_eq_cm_entry entry;
    TRY(await(link, FI_CONNREQ, timeout_ms, &entry));
    library.freeinfo(link->info);
    link->info = entry.info;
    TRY(open_endpoint(link));
    TRY(fi_accept(link->endpoint, NULL, 0));
    TRY(await(link, FI_CONNECTED, timeout_ms, &entry));
    CLOSE(link->listener);
    link->listener = NULL;
    return 0;
}

int sealstone_link_connect(struct link *link, const char *node, const char *port, int timeout_ms) {
    struct fi_eq_cm_entry entry;
    TRY(open_fabric(link, node, port, 0));
    TRY(open_endpoint(link));
    TRY(fi_connect(link->endpoint, link->info->dest_addr, NULL, 0));
    return await(link, FI_CONNECTED, timeout_ms, &entry);
}

// The address and the key with which the other side is to write.
void sealstone_link_target(struct link *link, uint64_t target[2]) {
    target[0] = link->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)link->buffer : 0;
    target[1] = fi_mr_key(link->incoming);
}

static int take_completion(struct link *link) {
    struct fi_cq_data_entry entry;
    long read = fi_cq_read(link->completions, &entry, 1);
    if (read == -FI_EAGAIN) return 0;
    if (read < 0) return -FI_ECONNABORTED;
    if (!(entry.flags & FI_REMOTE_CQ_DATA)) {
        link->is_writing = 0;
        return 0;
    }
    if (entry.data == 0 || entry.data > link->half_bytes) return -FI_EMSGSIZE;
    link->arrived = (int)entry.data;
    return expect_frame(link);
}

// Returns once the outgoing half may be used again.
int sealstone_link_write(struct link *link, size_t bytes, const uint64_t target[2]) {
    long posted = -FI_EAGAIN;
    time_t deadline = time(NULL) + WRITE_SECONDS;
    for (link->is_writing = 1; link->is_writing;) {
        if (posted == -FI_EAGAIN) {
            void *from = link->buffer + link->half_bytes, *region = fi_mr_desc(link->outgoing);
            posted = fi_writedata(link->endpoint, from, bytes, region, bytes, 0, target[0], target[1], NULL);
        }
        if (posted != -FI_EAGAIN) TRY(posted);
        TRY(take_completion(link));
        if (time(NULL) > deadline) return -FI_ETIMEDOUT;
    }
    return 0;
}

// Returns the length of a frame that has come, or 0.
int sealstone_link_poll(struct link *link) {
    if (!link->arrived) TRY(take_completion(link));
    int arrived = link->arrived;
    link->arrived = 0;
    return arrived;
}

void sealstone_link_free(struct link *link) {
    CLOSE(link->endpoint);
    CLOSE(link->listener);
    CLOSE(link->incoming);
    CLOSE(link->outgoing);
    CLOSE(link->completions);
    CLOSE(link->domain);
    CLOSE(link->events);
    CLOSE(link->fabric);
    library.freeinfo(link->info);
    free(link);
}
