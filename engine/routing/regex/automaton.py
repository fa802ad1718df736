"""A regex as an automaton over bytes, to search for text that it matches."""

from dataclasses import dataclass

ANY_BYTE = (1 << 256) - 1
_FREE, AT_END, AT_START = -1, -2, -3
_MAX_COPIES = 64
_MAX_STATES = 2000


@dataclass(frozen=True, slots=True)
class Repeat:
    item: "Node"
    least: int
    most: int | None


Node = int | str | list[list["Node"]] | Repeat
"""A set of bytes or an anchor, literal text, alternatives that are each a sequence, or a repeat."""
Steps = list[tuple[int, int]]
"""Each is a set of bytes, and the state that they lead to."""


class Machine:
    """A nondeterministic automaton. State 0 starts, and state 1 accepts any rest."""

    def __init__(self, tree: Node) -> None:
        self.exact = True
        """False if it was too large, and now accepts more than the regex does."""
        self._edges: list[Steps] = [[], [(ANY_BYTE, 1)]]
        self._closures: dict[int, tuple[Steps, bool]] = {}
        self._edges[self._add(tree, 0)].append((_FREE, 1))

    def _step(self, state: int, bits: int) -> int:
        self._edges[state].append((bits, len(self._edges)))
        self._edges.append([])
        return len(self._edges) - 1

    def _add(self, node: Node, state: int) -> int:
        if len(self._edges) > _MAX_STATES:
            self._edges[state].append((_FREE, 1))
            self.exact = False
        elif isinstance(node, int):
            state = self._step(state, node)
        elif isinstance(node, str):
            for char in node:
                state = self._step(state, 1 << ord(char))
        elif isinstance(node, list):
            start, state = state, self._step(state, 0)
            for sequence in node:
                at = self._step(start, _FREE)
                for item in sequence:
                    at = self._add(item, at)
                self._edges[at].append((_FREE, state))
        else:
            state = self._add_repeat(node, state)
        return state

    def _add_repeat(self, repeat: Repeat, state: int) -> int:
        if (repeat.most or repeat.least) > _MAX_COPIES:
            self.exact = False
        for _ in range(min(repeat.least, _MAX_COPIES)):
            state = self._add(repeat.item, state)
        if repeat.most is None or repeat.most > _MAX_COPIES:
            loop = self._step(state, _FREE)
            self._edges[self._add(repeat.item, loop)].append((_FREE, loop))
            return self._step(loop, _FREE)
        end = self._step(state, _FREE)
        for _ in range(repeat.most - repeat.least):
            state = self._add(repeat.item, state)
            self._edges[state].append((_FREE, end))
        return end

    def closure(self, state: int) -> tuple[Steps, bool]:
        """The steps that can take the next byte, and whether the text may end here."""
        if state not in self._closures:
            seen, waiting, steps = {(state, False)}, [(state, False)], []
            while waiting:
                at, ended = waiting.pop()
                for bits, to in self._edges[at]:
                    after = to, ended or bits == AT_END
                    if bits > 0 and not ended:
                        steps.append((bits, to))
                    elif bits < 0 and after not in seen and (bits != AT_START or state == 0):
                        seen.add(after)
                        waiting.append(after)
            self._closures[state] = steps, any(at == 1 for at, _ in seen)
        return self._closures[state]
