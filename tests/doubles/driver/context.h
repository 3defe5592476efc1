// Devices and their primary contexts.
#pragma once

namespace doubles {

// The device whose context is bound to this thread. Refuses `call` if there is none.
int current_device(const char *call);

// Refuses `call` unless the bound context is that of `device`, to which its `object` belongs.
void require_device(const char *call, const char *object, int device);

}  // namespace doubles
