"""The shader's side of the mailbox, whose format is in `backends.gpu.mailbox`."""

from __future__ import annotations

from tunewright.backends.gpu.mailbox import CURSOR_AT, FAULT_AT, PRINT_WORDS, PRINTS_AT
from tunewright.backends.webgpu.interface.layout import Slot

SLOT = Slot("mail", "atomic<u32>", 4, True, ("read", "write", "add", "try"), ("mailbox",))

_END = PRINTS_AT + PRINT_WORDS
FUNCTIONS = f"""\
fn mail_claim(number: u32) -> bool {{
    var seen = mail_read(launch.mail_start + {FAULT_AT}u);
    var won = false;
    while seen == 0u && !won {{ won = mail_try(launch.mail_start + {FAULT_AT}u, &seen, number); }}
    return won;
}}
fn mail_put(at: i32, low: u32, high: u32) {{
    if u32(at) < {_END}u {{
        mail_write(launch.mail_start + u32(at), low);
        mail_write(launch.mail_start + u32(at) + 1u, high);
    }}
}}
fn mail_reserve(number: u32, words: i32) -> i32 {{
    let cursor = launch.mail_start + {CURSOR_AT}u;
    if mail_read(cursor) > {PRINT_WORDS}u {{ return {_END}; }}
    let size = min(u32(words), {PRINT_WORDS}u) + 2u;
    let at = mail_add(cursor, size);
    if at > {PRINT_WORDS}u || at + size > {PRINT_WORDS}u {{ return {_END}; }}
    mail_put(i32(at) + {PRINTS_AT}, number, u32(group));
    return i32(at) + {PRINTS_AT + 2};
}}"""
