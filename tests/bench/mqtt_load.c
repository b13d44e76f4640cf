/* An MQTT 3.1.1 load for any broker on loopback, lean enough not to be the bottleneck.
 *
 * It publishes numbered messages, fails unless each is acknowledged and reaches every subscriber in
 * order, and prints one JSON object. With -g it publishes until its input ends, reconnects when it
 * is cut off, and answers each byte of input with the longest wait for a receipt since the last. */
#include <plerion/helpers.h>

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

enum {
    CONNECT = 0x10,
    CONNACK = 0x20,
    PUBLISH = 0x30,
    PUBACK = 0x40,
    SUBSCRIBE = 0x82,
    SUBACK = 0x90
};
enum { CONNECT_AT_ONCE = 256, READ_BYTES = 256 * 1024, EVENTS = 256, PATIENCE_MS = 60000 };

static struct {
    long port, qos, publishers, subscribers, messages, window, lead, topics, size;
    bool gaps;
} options = {.publishers = 1, .window = 1000, .lead = 10000, .topics = 1, .size = 100};

struct client {
    int fd;
    plr_writer in, out;
    bool queued, blocked;
    long received;
};

static struct client *clients; /* publishers, then subscribers */
static struct client **queue;  /* those with output */
static size_t queue_len;
static int poller;
static long sent, acked, greeted;
static bool cut_off;
static double last_receipt, longest_gap, *latencies;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static long client_count(void)
{
    return options.publishers + options.subscribers;
}

static plr_writer *start_packet(struct client *client, uint8_t kind, size_t len)
{
    if (!client->queued)
        queue[queue_len++] = client;
    client->queued = true;
    plr_write_u8(&client->out, kind);
    plr_write_varint(&client->out, len);
    return &client->out;
}

static void write_string(plr_writer *out, plr_bytes text)
{
    plr_write_u16(out, (uint16_t)text.len);
    plr_write_bytes(out, text);
}

static void watch(struct client *client, int action)
{
    struct epoll_event event = {EPOLLIN | (client->blocked ? EPOLLOUT : 0), {.ptr = client}};
    if (epoll_ctl(poller, action, client->fd, &event) != 0)
        err(1, "epoll_ctl");
}

static void consume(plr_writer *buffer, size_t len)
{
    buffer->len -= len;
    memmove(buffer->data, buffer->data + len, buffer->len);
}

static void flush(struct client *client)
{
    ssize_t len = send(client->fd, client->out.data, client->out.len, MSG_DONTWAIT | MSG_NOSIGNAL);
    cut_off |= len < 0 && errno != EAGAIN;
    if (len > 0)
        consume(&client->out, (size_t)len);
    if (client->blocked != (client->out.len > 0)) {
        client->blocked = !client->blocked;
        watch(client, EPOLL_CTL_MOD);
    }
}

static void on_publish(struct client *client, uint8_t kind, plr_reader *in)
{
    plr_read_bytes(in, plr_read_u16(in));
    if (kind & 0x06)
        plr_write_u16(start_packet(client, PUBACK, 2), plr_read_u16(in));
    long number = (long)plr_read_u64(in);
    if (number != client->received++ || in->rest.len + 8 != (size_t)options.size)
        errx(1, "message %ld came where %ld was due, or was cut short", number,
             client->received - 1);
}

static void on_receipt(void)
{
    if (latencies)
        latencies[acked] = now() - latencies[acked];
    acked++;
    if (!options.gaps)
        return;
    double time = now();
    if (time - last_receipt > longest_gap)
        longest_gap = time - last_receipt;
    last_receipt = time;
}

static size_t take_packets(struct client *client, plr_bytes bytes)
{
    for (plr_reader in = plr_reader_of(bytes);;) {
        size_t taken = bytes.len - in.rest.len;
        uint8_t kind = plr_read_u8(&in);
        plr_reader body = plr_reader_of(plr_read_bytes(&in, plr_read_varint(&in)));
        if (in.failed)
            return taken;
        if ((kind & 0xf0) == PUBLISH)
            on_publish(client, kind, &body);
        else if (kind == PUBACK)
            on_receipt();
        else if (kind == CONNACK ? !plr_read_u16(&body)
                                 : kind == SUBACK && plr_read_number(&body, 3) % 256 < 3)
            greeted++;
        else
            errx(1, "the broker refused, or sent packet 0x%02x", kind);
    }
}

static void receive(struct client *client)
{
    static uint8_t buffer[READ_BYTES];
    ssize_t len = recv(client->fd, buffer, sizeof buffer, MSG_DONTWAIT);
    cut_off |= !len || (len < 0 && errno != EAGAIN);
    if (len <= 0)
        return;
    if (client->in.len) {
        plr_write_bytes(&client->in, plr_bytes_at(buffer, (size_t)len));
        consume(&client->in, take_packets(client, plr_writer_bytes(&client->in)));
        return;
    }
    size_t taken = take_packets(client, plr_bytes_at(buffer, (size_t)len));
    plr_write_bytes(&client->in, plr_bytes_at(buffer + taken, (size_t)len - taken));
}

static void report_gap(void)
{
    char byte;
    if (read(STDIN_FILENO, &byte, 1) <= 0)
        exit(0);
    printf("{\"longest_gap\": %.6f}\n", longest_gap);
    fflush(stdout);
    longest_gap = 0;
}

static void turn(bool connecting)
{
    for (; queue_len; queue_len--) {
        queue[queue_len - 1]->queued = false;
        flush(queue[queue_len - 1]);
    }
    struct epoll_event events[EVENTS];
    int count = cut_off ? 0 : epoll_wait(poller, events, EVENTS, PATIENCE_MS);
    if (count <= 0 && !cut_off)
        errx(1, "stuck with %ld sent and %ld acknowledged", sent, acked);
    for (int i = 0; i < count; i++) {
        struct client *client = events[i].data.ptr;
        if (client && events[i].events & EPOLLOUT)
            flush(client);
        if (client && events[i].events != EPOLLOUT)
            receive(client);
        if (!client && !connecting && acked && !cut_off)
            report_gap();
    }
    if (cut_off && !options.gaps)
        errx(1, "the broker closed a connection");
}

static void dial(struct client *client)
{
    struct sockaddr_in address = {
        AF_INET, htons((uint16_t)options.port), {htonl(INADDR_LOOPBACK)}, {0}};
    for (;; usleep(1000)) {
        *client = (struct client){.fd = socket(AF_INET, SOCK_STREAM, 0)};
        if (connect(client->fd, (struct sockaddr *)&address, sizeof address) == 0)
            break;
        if (!options.gaps || (errno != ECONNREFUSED && errno != ECONNRESET))
            err(1, "connect");
        close(client->fd);
    }
    /* A reset at the end leaves no port in TIME_WAIT for the next run to search past. */
    setsockopt(client->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    setsockopt(client->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    watch(client, EPOLL_CTL_ADD);
}

/* Returns how many answers to expect. With -g, each publisher has a subscription to carry over. */
static long greet(struct client *client)
{
    long index = client - clients;
    char text[64];
    snprintf(text, sizeof text, "load%dn%ld", getpid(), index);
    plr_writer *out = start_packet(client, CONNECT, 12 + strlen(text));
    write_string(out, plr_bytes_of("MQTT"));
    plr_write_u32(out, 0x04020000); /* version 4, a clean session, no keep-alive */
    write_string(out, plr_bytes_of(text));
    if (index < options.publishers && !options.gaps)
        return 1;

    snprintf(text, sizeof text, options.gaps ? "quiet/%ld" : "load/0", index);
    out = start_packet(client, SUBSCRIBE, 5 + strlen(text));
    plr_write_u16(out, 1);
    write_string(out, plr_bytes_of(text));
    plr_write_u8(out, (uint8_t)options.qos);
    return 2;
}

static void connect_all(void)
{
    for (long i = 0; i < client_count() && clients[i].fd; i++) {
        close(clients[i].fd);
        plr_writer_free(&clients[i].in);
        plr_writer_free(&clients[i].out);
        clients[i].fd = 0;
    }
    cut_off = false;
    sent = acked = greeted = 0;
    queue_len = 0;
    for (long i = 0, expected = 0; i < client_count() && !cut_off; i++) {
        dial(&clients[i]);
        expected += greet(&clients[i]);
        if (i % CONNECT_AT_ONCE == CONNECT_AT_ONCE - 1 || i == client_count() - 1)
            while (greeted < expected && !cut_off)
                turn(true);
    }
}

static void publish(void)
{
    static char topic[32];
    static int topic_len;
    if (!topic_len || options.topics > 1)
        topic_len = snprintf(topic, sizeof topic, "load/%ld", sent % options.topics);
    plr_writer *out =
        start_packet(&clients[sent % options.publishers], (uint8_t)(PUBLISH | options.qos << 1),
                     (size_t)(2 + topic_len + 2 * options.qos + options.size));
    write_string(out, plr_bytes_at(topic, (size_t)topic_len));
    if (options.qos)
        plr_write_u16(out, (uint16_t)(sent / options.publishers % UINT16_MAX + 1));
    plr_write_u64(out, (uint64_t)sent);
    uint8_t *rest = plr_write_space(out, (size_t)options.size - 8);
    if (!rest)
        errx(1, "out of memory");
    memset(rest, 'x', (size_t)options.size - 8);
    if (latencies)
        latencies[sent] = now();
    sent++;
}

static long least_received(void)
{
    long least = sent;
    for (long i = options.publishers; i < client_count(); i++)
        least = clients[i].received < least ? clients[i].received : least;
    return least;
}

/* The lead on the slowest subscriber is bounded, or a broker would be free to drop messages. */
static void run(void)
{
    for (long received;
         (received = least_received()) < options.messages || (options.qos && acked < sent);) {
        while (sent < options.messages && sent < received + options.lead &&
               (!options.qos || sent < acked + options.window))
            publish();
        turn(false);
        if (cut_off)
            connect_all();
    }
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void read_options(int count, char **arguments)
{
    static const char letters[] = "pqPSnwlts";
    long *const numbers[] = {&options.port,        &options.qos,      &options.publishers,
                             &options.subscribers, &options.messages, &options.window,
                             &options.lead,        &options.topics,   &options.size};
    for (int letter; (letter = getopt(count, arguments, "p:q:P:S:n:w:l:t:s:g")) != -1;) {
        if (letter == 'g')
            options.gaps = true;
        else if (strchr(letters, letter))
            *numbers[strchr(letters, letter) - letters] = strtol(optarg, NULL, 10);
        else
            errx(2,
                 "usage: mqtt_load -p PORT -n MESSAGES [-q QOS] [-P PUBLISHERS] [-S SUBSCRIBERS] "
                 "[-w IN_FLIGHT] [-l LEAD] [-t TOPICS] [-s BYTES] [-g]");
    }
}

int main(int count, char **arguments)
{
    read_options(count, arguments);
    clients = calloc((size_t)client_count(), sizeof *clients);
    queue = calloc((size_t)client_count(), sizeof(struct client *));
    latencies = options.window == 1 ? calloc((size_t)options.messages, sizeof *latencies) : NULL;
    poller = epoll_create1(0);
    connect_all();
    if (options.gaps)
        epoll_ctl(poller, EPOLL_CTL_ADD, STDIN_FILENO, &(struct epoll_event){.events = EPOLLIN});

    /* The caller reads the broker's CPU time at each line. */
    puts("{}");
    fflush(stdout);
    double start = last_receipt = now();
    run();
    double seconds = now() - start;
    if (latencies)
        qsort(latencies, (size_t)options.messages, sizeof *latencies, ascending);
    printf("{\"seconds\": %.6f, \"p99\": %.6f}\n", seconds,
           latencies ? latencies[options.messages * 99 / 100] : 0);
    fflush(stdout);
    return getchar() == EOF ? 0 : 1;
}
