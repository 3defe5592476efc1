#include "allocations.h"

#include "fault.h"

namespace doubles {
namespace {

bool conflict(const Access &one, const Access &other) {
  if (one.mode == Mode::Read && other.mode == Mode::Read) return false;
  return one.address < other.address + other.bytes && other.address < one.address + one.bytes;
}

}  // namespace

void Allocations::add(const Actor &actor, uintptr_t address, size_t bytes) {
  all_.erase(all_.lower_bound(address), all_.lower_bound(address + bytes));
  Allocation &allocation = all_[address];
  allocation = {address, bytes, actor.device, false, {}};
  record(actor, {address, bytes, Mode::Write}, allocation);
}

void Allocations::touch(const Actor &actor, const Access &access) {
  if (access.bytes == 0) return;
  Allocation &allocation = find_live(actor.name, access.address);
  if (allocation.device != actor.device) {
    refuse("wrong device: %s on device %d is given memory of device %d", actor.name, actor.device,
           allocation.device);
  }
  size_t offset = access.address - allocation.base;
  if (access.bytes > allocation.bytes - offset) {
    refuse("out of bounds: %s reaches %zu bytes from offset %zu of an allocation of %zu", actor.name,
           access.bytes, offset, allocation.bytes);
  }
  check_order(actor, access, allocation);
  record(actor, access, allocation);
}

size_t Allocations::free(const Actor &actor, uintptr_t address) {
  Allocation *allocation = find(address);
  if (!allocation || allocation->base != address) refuse("invalid free: no allocation begins there");
  if (allocation->is_freed) refuse("double free of an allocation of %zu bytes", allocation->bytes);
  touch(actor, {address, allocation->bytes, Mode::Write});
  allocation->is_freed = true;
  allocation->uses.clear();
  return allocation->bytes;
}

uintptr_t Allocations::base_of(const char *call, uintptr_t address) { return find_live(call, address).base; }

Allocations::Allocation *Allocations::find(uintptr_t address) {
  auto after = all_.upper_bound(address);
  if (after == all_.begin()) return nullptr;
  Allocation &allocation = std::prev(after)->second;
  return address - allocation.base < allocation.bytes ? &allocation : nullptr;
}

Allocations::Allocation &Allocations::find_live(const char *name, uintptr_t address) {
  Allocation *allocation = find(address);
  if (!allocation) refuse("invalid pointer: %s is given %#zx, which is in no allocation", name, address);
  if (allocation->is_freed) {
    refuse("use after free: %s is given a freed allocation of %zu bytes", name, allocation->bytes);
  }
  return *allocation;
}

void Allocations::check_order(const Actor &actor, const Access &access, const Allocation &allocation) {
  for (const auto &[stream, uses] : allocation.uses) {
    for (auto use = uses.rbegin(); use != uses.rend(); ++use) {
      if (actor.clock.covers({stream, use->tick})) break;
      if (!conflict(access, use->access)) continue;
      refuse("missing synchronisation: %s on stream %zu races with %s on stream %zu, at offset %zu of %zu",
             actor.name, actor.position.stream, use->name, stream, access.address - allocation.base,
             allocation.bytes);
    }
  }
}

void Allocations::record(const Actor &actor, const Access &access, Allocation &allocation) {
  std::vector<Use> &uses = allocation.uses[actor.position.stream];
  // What the host has waited for can race with nothing, and would pile up on long-lived allocations.
  uint64_t waited = actor.host_clock.of(actor.position.stream);
  auto is_pending = [waited](const Use &use) { return use.tick > waited; };
  uses.erase(uses.begin(), std::find_if(uses.begin(), uses.end(), is_pending));
  uses.push_back({actor.name, actor.position.tick, access});
}

}  // namespace doubles
