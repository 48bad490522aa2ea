"""The guard's rewriter for streams whose content comes as numbered blocks of events."""

from abc import abstractmethod
from collections.abc import Sequence

from sidecar.providers.rewriting import Proposed, Rewriter, UncheckableError, replaced
from sidecar.providers.sse import Json

Block = list[Json]


class BlockRewriter(Rewriter):
    """Sends the blocks that stay under new numbers, since clients expect no gap."""

    @abstractmethod
    def index_of(self, event: Json) -> int | None:
        """The number of the event's block, or None where it concerns the whole reply."""

    @abstractmethod
    def with_index(self, event: Json, index: int) -> Json: ...

    @abstractmethod
    def opens_call(self, event: Json) -> bool:
        """Whether it starts a call that the agent would run."""

    @abstractmethod
    def opens_hosted_call(self, event: Json) -> bool:
        """Whether it starts a call that the provider runs."""

    @abstractmethod
    def is_argument_piece(self, event: Json) -> bool: ...

    @abstractmethod
    def read_call(self, block: Block) -> Proposed:
        """Takes a block whose first event, and no other, opens a call."""

    @abstractmethod
    def call_block(self, opening: Json, arguments: Json) -> Block: ...

    @abstractmethod
    def text_block(self, text: str) -> Block: ...

    @abstractmethod
    def closing(self, event: Json, keep: Sequence[bool], notice: str) -> Json:
        """An event about the whole reply, as it is once calls are withheld."""

    def may_pass(self, event: Json) -> bool:
        if not self.is_argument_piece(event):
            return not self.opens_call(event)
        openings = filter(self.opens_hosted_call, reversed(self.passed))
        return any(self.index_of(each) == self.index_of(event) for each in openings)

    def calls_in_events(self, held: list[Json]) -> list[Proposed]:
        self._first = self.next_index()
        self._before: list[Json] = []
        self._after: list[Json] = []
        blocks: dict[int, Block] = {}
        for event in held:
            if (index := self.index_of(event)) is not None and index >= self._first:
                blocks.setdefault(index, []).append(event)
            elif not BlockRewriter.may_pass(self, event):
                raise UncheckableError("a part of a tool call is outside its block")
            else:
                (self._after if index is None else self._before).append(event)
        self._blocks = list(blocks.values())
        self._calls = {
            place: self._read(block)
            for place, block in enumerate(self._blocks)
            if self.holds_call(block, held)
        }
        return list(self._calls.values())

    def holds_call(self, block: Block, held: list[Json]) -> bool:
        has_pieces = any(map(self.is_argument_piece, block))
        return any(map(self.opens_call, block)) or (
            has_pieces and not self.opens_hosted_call(block[0])
        )

    def _read(self, block: Block) -> Proposed:
        is_one_call = self.opens_call(block[0]) and not any(map(self.opens_call, block[1:]))
        return self.read_call(block) if is_one_call else None

    def rewrite_events(self, keep: Sequence[bool], notice: str) -> list[Json]:
        blocks = list(self._blocks)
        for place, call in self._calls.items():
            blocks[place] = self.call_block(blocks[place][0], call.arguments) if call else []
        is_call = [place in self._calls for place in range(len(blocks))]
        kept = replaced(blocks, is_call, keep, self.text_block(notice) if notice else None)
        closing = [self.closing(event, keep, notice) for event in self._after]
        return self._before + self.numbered(kept, self._first) + closing

    def numbered(self, blocks: list[Block], first: int) -> list[Json]:
        return [self.with_index(e, n) for n, block in enumerate(blocks, first) for e in block]

    def next_index(self) -> int:
        indexes = (self.index_of(event) for event in self.passed)
        return max((index + 1 for index in indexes if index is not None), default=0)
