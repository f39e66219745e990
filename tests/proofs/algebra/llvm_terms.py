"""Reads one lane of straight-line LLVM text as the solver's terms, with poison and traps."""

import operator
import re

import z3

from tunewright.proofs.algebra.terms import bits_of

RNE = z3.RNE()
FLOATS = {"half": z3.Float16(), "float": z3.Float32(), "double": z3.Float64()}
ROUNDINGS = {"floor": z3.RTN(), "ceil": z3.RTP(), "trunc": z3.RTZ(), "roundeven": RNE}
OPERATIONS = {
    **dict.fromkeys(("add", "fadd"), operator.add),
    **dict.fromkeys(("sub", "fsub"), operator.sub),
    **dict.fromkeys(("mul", "fmul"), operator.mul),
    **dict.fromkeys(("sdiv", "fdiv"), operator.truediv),
    "udiv": z3.UDiv,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "ashr": operator.rshift,
    "lshr": z3.LShR,
    "fneg": z3.fpNeg,
    "fabs": z3.fpAbs,
    "sqrt": lambda x: z3.fpSqrt(RNE, x),
    "smax": lambda a, b: z3.If(a > b, a, b),
    "smin": lambda a, b: z3.If(a < b, a, b),
    "umax": lambda a, b: z3.If(z3.UGT(a, b), a, b),
    "umin": lambda a, b: z3.If(z3.ULT(a, b), a, b),
    "ctpop": lambda x: sum(z3.ZeroExt(x.size() - 1, z3.Extract(n, n, x)) for n in range(x.size())),
    "copysign": lambda x, sign: z3.If(bits_of(sign) < 0, -z3.fpAbs(x), z3.fpAbs(x)),
    "arithmetic": lambda x: x,
}
ORDERS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def sort(type):
    return FLOATS[type] if type in FLOATS else z3.BitVecSort(int(type[1:]))


def as_bit(condition):
    return z3.If(condition, z3.BitVecVal(1, 1), z3.BitVecVal(0, 1))


def compare(predicate, a, b):
    if not z3.is_fp(a):
        widen = z3.ZeroExt if predicate[0] == "u" else z3.SignExt
        return ORDERS[predicate[-2:]](widen(1, a), widen(1, b))
    unordered = z3.Or(z3.fpIsNaN(a), z3.fpIsNaN(b))
    if predicate == "uno":
        return unordered
    name = predicate[1:]
    ordered = {"eq": z3.fpEQ(a, b), "ne": z3.Or(a < b, a > b)}.get(name)
    ordered = ORDERS[name](a, b) if ordered is None else ordered
    return z3.Or(ordered, unordered) if predicate[0] == "u" else ordered


def convert(opcode, x, to):
    match opcode:
        case "trunc":
            return z3.Extract(to.size() - 1, 0, x)
        case "zext" | "sext":
            return (z3.ZeroExt if opcode == "zext" else z3.SignExt)(to.size() - x.size(), x)
        case "bitcast":
            return bits_of(x) if z3.is_fp(x) else z3.fpBVToFP(x, to)
        case "fptosi":
            return z3.fpToSBV(z3.RTZ(), x, to)
    functions = {"sitofp": z3.fpSignedToFP, "uitofp": z3.fpUnsignedToFP}
    return {**functions, "fpext": z3.fpFPToFP, "fptrunc": z3.fpFPToFP}[opcode](RNE, x, to)


class Lane:
    def __init__(self, function, arguments):
        self.registers = {f"%arg{n}": (x, z3.BoolVal(False)) for n, x in enumerate(arguments)}
        self.traps = []
        text = re.sub(r"<\d+ x (\w+)>", r"\1", function.text())
        *body, last = re.sub(r"splat \(\w+ ([\w-]+)\)", r"\1", text).splitlines()[2:-1]
        for line in body:
            name, instruction = line.strip().split(" = ")
            self.registers[name] = self.run(re.split(r"[ ,()]+", instruction.rstrip(")")))
        self.result, poison = self.operand(*last.split()[1:])
        self.is_defined = z3.Not(z3.Or(poison, *self.traps))

    def operand(self, type, text):
        if text in self.registers:
            return self.registers[text]
        if type in FLOATS:
            number = z3.fpBVToFP(z3.BitVecVal(int(text, 16), 64), z3.Float64())
            return z3.simplify(z3.fpFPToFP(RNE, number, sort(type))), z3.BoolVal(False)
        return z3.BitVecVal({"true": 1, "false": 0}.get(text, text), sort(type)), z3.BoolVal(False)

    def run(self, words):
        match words:
            case ["select", *typed]:
                (mask, bad), (a, a_bad), (b, b_bad) = map(self.operand, typed[::2], typed[1::2])
                return z3.If(mask == 1, a, b), z3.Or(bad, z3.If(mask == 1, a_bad, b_bad))
            case ["icmp" | "fcmp", predicate, type, left, right]:
                (a, a_bad), (b, b_bad) = self.operand(type, left), self.operand(type, right)
                return as_bit(compare(predicate, a, b)), z3.Or(a_bad, b_bad)
            case [opcode, type, text, "to", result]:
                x, bad = self.operand(type, text)
                if opcode == "fptosi":
                    whole, half = z3.fpRoundToIntegral(z3.RTZ(), x), 2.0 ** (int(result[1:]) - 1)
                    bad = z3.Or(bad, z3.Not(z3.And(whole >= -half, whole < half)))
                return convert(opcode, x, sort(result)), bad
            case ["call", _, callee, *typed]:
                opcode, operands = callee.split(".")[1], map(self.operand, typed[::2], typed[1::2])
            case [opcode, type, *texts]:
                operands = (self.operand(type, text) for text in texts)
        values, poisons = zip(*operands, strict=True)
        a, b, bad = values[0], values[-1], z3.Or(*poisons)
        if opcode in ROUNDINGS:
            return z3.fpRoundToIntegral(ROUNDINGS[opcode], a), bad
        if opcode in ("shl", "ashr", "lshr"):
            bad = z3.Or(bad, z3.UGE(b, b.size()))
        if opcode in ("sdiv", "udiv"):
            overflows = z3.And(opcode == "sdiv", a == 1 << a.size() - 1, b == -1)
            self.traps.append(z3.Or(bad, b == 0, overflows))
        return OPERATIONS[opcode](*values), bad
