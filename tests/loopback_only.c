/* Preloaded into a process, this refuses each attempt to reach or look up a host other than 127.0.0.1 and ::1,
 * and appends the attempt to the file REFUSED_CALLS. Python's audit hooks would not see native libraries. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static int refuses_name(const char *call, const char *host) {
    if (!host || !strcmp(host, "127.0.0.1") || !strcmp(host, "::1") || !strcmp(host, "localhost")) return 0;
    const char *path = getenv("REFUSED_CALLS");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (log) {
        fprintf(log, "%s %s\n", call, host);
        fclose(log);
    }
    errno = ENETUNREACH;
    return 1;
}

static int refuses_ip(const char *call, int family, const void *ip) {
    char host[INET6_ADDRSTRLEN];
    return refuses_name(call, inet_ntop(family, ip, host, sizeof host));
}

static int refuses(const char *call, const struct sockaddr *to) {
    if (to && to->sa_family == AF_INET) return refuses_ip(call, AF_INET, &((struct sockaddr_in *)to)->sin_addr);
    if (to && to->sa_family == AF_INET6) return refuses_ip(call, AF_INET6, &((struct sockaddr_in6 *)to)->sin6_addr);
    return 0;
}

int connect(int socket, const struct sockaddr *to, socklen_t size) {
    return refuses("connect", to) ? -1 : REAL(connect)(socket, to, size);
}

ssize_t sendto(int socket, const void *data, size_t length, int flags, const struct sockaddr *to, socklen_t size) {
    return refuses("sendto", to) ? -1 : REAL(sendto)(socket, data, length, flags, to, size);
}

ssize_t sendmsg(int socket, const struct msghdr *message, int flags) {
    return refuses("sendmsg", message->msg_name) ? -1 : REAL(sendmsg)(socket, message, flags);
}

int getaddrinfo(const char *host, const char *port, const struct addrinfo *hints, struct addrinfo **found) {
    return refuses_name("getaddrinfo", host) ? EAI_NONAME : REAL(getaddrinfo)(host, port, hints, found);
}

int gethostbyname_r(const char *host, struct hostent *entry, char *buffer, size_t size, struct hostent **found, int *error) {
    if (!refuses_name("gethostbyname", host)) return REAL(gethostbyname_r)(host, entry, buffer, size, found, error);
    *found = NULL;
    *error = HOST_NOT_FOUND;
    return 0;
}
