"""Finds barriers that not all of a workgroup's threads may reach together.

Vulkan promises that threads meet again only at the end of the construct in which they parted, and
only if none left it another way. So a `continue` or `return` that some threads take must have no
barrier after it. This follows values from the thread's ids through glslang's disassembled output.
"""

import re
from dataclasses import dataclass, field

THREAD_IDS = {
    "GlobalInvocationId",
    "LocalInvocationId",
    "LocalInvocationIndex",
    "SubgroupId",
    "SubgroupLocalInvocationId",
}
INSTRUCTION = re.compile(r"^ *(?:(%\S+) = )?(Op\w+)(.*)$", re.MULTILINE)


@dataclass
class Function:
    parameters: list = field(default_factory=list)
    blocks: dict = field(default_factory=dict)  # of instructions: (result, opcode, operands)

    def successors(self, label):
        _, opcode, operands = self.blocks[label][-1]
        return [each for each in operands if each in self.blocks and opcode != "OpReturnValue"]

    def reachable(self, labels, stop=None):
        found, waiting = set(), list(labels)
        while waiting:
            if (label := waiting.pop()) != stop and label not in found:
                found.add(label)
                waiting += self.successors(label)
        return found

    def merge_of(self, label):
        """A branch that declares none is a loop's condition, in the block after its header."""
        for header in label, *(each for each in self.blocks if label in self.successors(each)):
            if merges := [rest[0] for _, code, rest in self.blocks[header] if "Merge" in code]:
                return merges[0]
        return None


class Module:
    def __init__(self, text):
        self.functions, self.roots, self.private = {}, {}, set()
        self.varying, self.faults, self.known = set(), set(), {}
        for result, opcode, rest in INSTRUCTION.findall(text):
            words = rest.split()
            operands = [word for word in words if word.startswith("%")]
            if opcode == "OpDecorate" and words[-1] in THREAD_IDS:
                self.varying.add(words[0])
            elif opcode == "OpVariable" and words[1] in ("Private", "Function"):
                self.roots[result] = result
                self.private |= {result} if words[1] == "Private" else set()
            elif opcode == "OpFunction":
                function = self.functions[result] = Function()
            elif opcode == "OpFunctionParameter":
                function.parameters.append(result)
                self.roots[result] = result
            elif opcode == "OpLabel":
                block = function.blocks[result] = []
            elif self.functions and opcode != "OpFunctionEnd":
                block.append((result, opcode, operands))
                if opcode == "OpAccessChain":
                    self.roots[result] = self.roots.get(operands[1])

    def has_barrier(self, function, labels):
        return any(
            opcode == "OpControlBarrier"
            or (opcode == "OpFunctionCall" and self.waits(self.functions[operands[1]]))
            for label in labels
            for _, opcode, operands in function.blocks[label]
        )

    def waits(self, function):
        return self.has_barrier(function, function.blocks)

    def follow(self, name, arguments, parted):
        """What varies between threads in a call. "result" stands for what it returns."""
        if (key := (name, arguments, parted)) in self.known:
            return self.known[key]
        function, varying, size = self.functions[name], set(arguments), -1
        apart = set(function.blocks) if parted else set()
        while size != (size := len(varying) + len(apart)):
            varying |= self.varying
            for label, block in function.blocks.items():
                for instruction in block:
                    self.step(instruction, varying, label in apart)
                _, opcode, operands = block[-1]
                if opcode in ("OpBranchConditional", "OpSwitch") and operands[0] in varying:
                    inside = function.reachable(
                        function.successors(label), function.merge_of(label)
                    )
                    returns = any("Return" in function.blocks[each][-1][1] for each in inside)
                    apart |= function.reachable([label]) - {label} if returns else inside
        if not parted and self.has_barrier(function, apart):
            self.faults.add(name)
        self.varying |= varying & self.private
        self.known[key] = varying
        return varying

    def step(self, instruction, varying, parted):
        result, opcode, operands = instruction
        varies = any(each in varying for each in operands)
        if opcode == "OpFunctionCall":
            given = dict(zip(self.functions[operands[1]].parameters, operands[2:]))
            mine = frozenset(own for own, outer in given.items() if outer in varying)
            inner = self.follow(operands[1], mine, parted)
            varying |= {self.roots.get(outer) for own, outer in given.items() if own in inner}
            varies = "result" in inner
        elif opcode in ("OpStore", "OpReturnValue"):
            result = "result" if opcode == "OpReturnValue" else self.roots.get(operands[0])
            varies |= parted
        if result and (varies or "Atomic" in opcode):
            varying.add(result)


def divergent_barriers(disassembly):
    """The names of the functions that have one."""
    module, size = Module(disassembly), -1
    while size != (size := len(module.varying)):
        module.known.clear()
        module.follow("%main", frozenset(), False)
    return sorted(module.faults)
