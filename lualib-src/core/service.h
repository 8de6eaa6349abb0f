// The four entry points of the module snlua. They are in the daemon, where the compiler can inline Lua into them.
#ifndef CORE_SERVICE_H
#define CORE_SERVICE_H

struct dispatcher;
struct skynet_context;

struct dispatcher *skynet_snlua_create(void);
int skynet_snlua_init(struct dispatcher *dispatcher, struct skynet_context *context, const char *line);
void skynet_snlua_release(struct dispatcher *dispatcher);
void skynet_snlua_signal(struct dispatcher *dispatcher, int signal);

#endif
