"""The lock around LLVM and around loading native code. Taking it does not import LLVM."""

import threading

from tunewright.support.forks import around_fork

# LLVM's contexts and target machines are not safe under threads.
lock = threading.RLock()

around_fork(lock.acquire, lock.release)
