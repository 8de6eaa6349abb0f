// What the load tools share. Each function ends the program, with a message, if it fails.
#ifndef BENCH_TOOL_H
#define BENCH_TOOL_H

#include <netinet/in.h>
#include <stddef.h>
#include <sys/types.h>

enum { BATCH = 256, WAIT_TIMEOUT_SECONDS = 30 };

double read_argument(const char *text, double least, double most);
void allow_most_descriptors(void);

// In seconds.
double now(void);
double cpu_seconds(pid_t process);
double resident_kb(pid_t process);

struct sockaddr_in loopback(int port);
// Turns off Nagle's algorithm, and has `poller` report the socket's input with `owner`.
void watch(int poller, int fd, void *owner);
// Connects on loopback, and watches the socket. A read of it fails after WAIT_TIMEOUT_SECONDS.
int dial(int port, int poller, void *owner);
void send_all(int fd, const void *bytes, size_t size);

void note_latency(double seconds);
void forget_latencies(void);
size_t latency_count(void);
double percentile_us(size_t percent);

#endif
