// Unix sockets between the ranks. Their names are in Linux's abstract namespace, so a killed rank leaves no
// file behind, and they close on exec, so a rank that restarts in place is dead to its peers.
#pragma once

#include <cstddef>
#include <string>

namespace doubles {

int listen_at(const std::string &name);
int accept_from(int listener);
// Tries until somebody listens.
int connect_to(const std::string &name);

// Both return false if the connection has ended.
bool send_all(int socket, const void *data, size_t bytes);
bool receive_all(int socket, void *data, size_t bytes);

}  // namespace doubles
