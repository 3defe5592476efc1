#include "socket.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <thread>

#include "driver/fault.h"

namespace doubles {
namespace {

sockaddr_un address_of(const std::string &name) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  // The leading zero byte makes the name abstract.
  name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return address;
}

int new_socket() {
  int made = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (made < 0) refuse("NCCL cannot open a socket: %s", std::strerror(errno));
  return made;
}

}  // namespace

int listen_at(const std::string &name) {
  sockaddr_un address = address_of(name);
  int listener = new_socket();
  if (bind(listener, reinterpret_cast<sockaddr *>(&address), sizeof address) != 0) {
    refuse("NCCL's rank 0 cannot listen, perhaps since another process is rank 0: %s", std::strerror(errno));
  }
  listen(listener, SOMAXCONN);
  return listener;
}

int accept_from(int listener) {
  while (true) {
    int peer = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
    if (peer >= 0) return peer;
    if (errno != EINTR && errno != ECONNABORTED) refuse("NCCL cannot accept: %s", std::strerror(errno));
  }
}

int connect_to(const std::string &name) {
  sockaddr_un address = address_of(name);
  while (true) {
    int peer = new_socket();
    if (connect(peer, reinterpret_cast<sockaddr *>(&address), sizeof address) == 0) return peer;
    close(peer);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

bool send_all(int socket, const void *data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    ssize_t sent = send(socket, static_cast<const char *>(data) + done, bytes - done, MSG_NOSIGNAL);
    if (sent < 0 && errno == EINTR) continue;
    if (sent <= 0) return false;
    done += sent;
  }
  return true;
}

bool receive_all(int socket, void *data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    ssize_t received = recv(socket, static_cast<char *>(data) + done, bytes - done, 0);
    if (received < 0 && errno == EINTR) continue;
    if (received <= 0) return false;
    done += received;
  }
  return true;
}

}  // namespace doubles
