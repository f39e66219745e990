"""The lock around LLVM and around loading native code. Taking it does not import LLVM."""

import os
import threading

# LLVM's contexts and target machines are not safe under threads.
lock = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )
