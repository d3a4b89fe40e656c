"""Improves a division of groups among splits, by moving and swapping groups."""

from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from beam_jobs.plan.runs import count_distinct

if TYPE_CHECKING:
    from beam_jobs.plan.stratify import Groups

_BLOCK = 1024
# A class this near to its share of every split is left alone.
_CLOSE_AFTER_MOVES = 0.002
_CLOSE_AFTER_SWAPS = 0.005
_CLOSE_AFTER_EVICTIONS = 0.007
# The work is bounded by counts and not by time, so that the result is the same on every machine.
_MOST_SWEEPS = 60
_MOST_VISITS = 600
_MOST_SWAP_ROUNDS = 60
_MOST_EVICTIONS = 12
_ATTEMPTS_FOR_A_CLASS = 3
_MOST_GROUPS_TO_EVICT = 4 * _BLOCK
_SWAP_ROUNDS_AFTER_EVICTION = 9
_FEWEST_TO_DIVIDE = 10
_MOST_MISSES = 12
_MOST_SWAP_CLASSES = 512
_LEAST_GAIN = 1e-13
_LEAST_SWEEP_GAIN = 1e-5


@dataclass(frozen=True)
class _Block:
    """Some neighbouring groups, each with a last entry for its size, as if that were a class."""

    split: np.ndarray
    """A view: writing to it moves the group."""
    frozen: np.ndarray
    bounds: list[int]
    owners: np.ndarray
    classes: np.ndarray
    counts: np.ndarray


class Search:
    """Lowers first a penalty for each class that a split lacks, then the error in the shares.

    The penalties rank the rules: every class in train, then no empty split, then every class in
    the other splits. The error is the squared distance of each class's shares from the target.
    It is divided by the target, since 5 points matter more to a tenth than to eight tenths.
    """

    def __init__(
        self,
        groups: "Groups",
        split: np.ndarray,
        shares: np.ndarray,
        placed: np.ndarray,
        totals: np.ndarray,
        covered: np.ndarray,
    ) -> None:
        """`covered` marks the classes that will reach every split whatever is decided here."""
        self.groups, self.split, self.totals = groups, split, totals
        self.bounds = np.append(0, np.cumsum(groups.widths))
        self.swaps_left = _MOST_SWAP_ROUNDS
        self.frozen = np.zeros(len(split), bool)
        self.counts = placed.copy()
        np.add.at(self.counts, (groups.classes, np.repeat(split, groups.widths)), groups.counts)
        np.add.at(self.counts[-1], split, groups.sizes)
        self.targets = totals[:, None] * shares
        self.split_weights = 1 / shares
        self.class_weights = 1 / np.maximum(totals, 1) ** 2.0
        self.class_weights[-1] *= 2 * np.count_nonzero(totals[:-1])
        self.weights = self.class_weights[:, None] * self.split_weights
        rank = 2.0 * len(totals)
        self.penalties = np.ones(placed.shape)
        self.penalties[-1] = rank
        self.penalties[:, 0] = 4 * rank
        self.penalties[covered | (totals == 0)] = 0

    def score(self) -> tuple[float, float]:
        error = self.weights * (self.counts - self.targets) ** 2
        return float(self.penalties[self.counts == 0].sum()), round(float(error.sum()), 12)

    def run(self) -> None:
        self._descend()
        if len(self.split) <= _MOST_GROUPS_TO_EVICT:
            self._evict()
        self._fill_train()
        self._fill_empty_splits()

    def _fill_empty_splits(self) -> None:
        """A held-out group with many classes can leave train none to spare for another split.

        Each such group is tried in train, where it may free several others.
        """
        for group in np.flatnonzero(self.split)[:_MOST_EVICTIONS].tolist():
            if not self.penalties[-1, self.counts[-1] == 0].any():
                return
            before = self.score(), self.split.copy(), self.counts.copy()
            self._shift(self._block(group, group + 1), 0, int(self.split[group]), 0)
            self.frozen[group] = True
            self.swaps_left = _SWAP_ROUNDS_AFTER_EVICTION
            self._descend()
            self.frozen[group] = False
            if self.score() >= before[0]:
                _, self.split, self.counts = before

    def _evict(self) -> None:
        """Replaces a large group by several small ones, which no single move or swap can do.

        The class furthest from its shares loses its largest group in a small split. That is undone
        unless the search, which may bring in no group as large, then ends better than before.
        """
        groups, main = self.groups, int(self.split_weights.argmin())
        owners = np.repeat(np.arange(len(self.split)), groups.widths)
        divisible = np.bincount(groups.classes, minlength=len(self.totals)) >= _FEWEST_TO_DIVIDE
        attempts = np.where(divisible, _ATTEMPTS_FOR_A_CLASS, 0)
        untried = np.ones(len(self.split), bool)
        for _ in range(_MOST_EVICTIONS):
            excess = abs(self.counts - self.targets).max(axis=1) - 1
            misses = (attempts > 0) * excess / np.maximum(self.totals, 1)
            worst = misses.argmax()
            if misses[worst] <= _CLOSE_AFTER_EVICTIONS:
                return
            evictable = (groups.classes == worst) & (untried & (self.split != main))[owners]
            entry = (groups.counts * evictable).argmax()
            group = int(owners[entry])
            untried[group] = False
            before = self.score(), self.split.copy(), self.counts.copy()
            self._shift(self._block(group, group + 1), 0, int(self.split[group]), main)
            as_large = owners[(groups.classes == worst) & (groups.counts >= groups.counts[entry])]
            self.frozen[as_large] = self.split[as_large] == main
            self.swaps_left = _SWAP_ROUNDS_AFTER_EVICTION
            self._descend()
            self.frozen[:] = False
            if self.score() >= before[0]:
                _, self.split, self.counts = before
                attempts[worst] -= 1

    def _descend(self) -> None:
        """Moves alone are cheap and do most of the work. Swaps join in once they stall."""
        starts = range(0, len(self.split), _BLOCK)
        worthwhile = _LEAST_SWEEP_GAIN * len(self.totals)
        swapping = False
        for sweep in range(min(max(_MOST_VISITS // len(starts), 1), _MOST_SWEEPS)):
            penalty, error = self.score()
            # Every other sweep takes the blocks backwards, so that none always goes first.
            for start in reversed(starts) if sweep % 2 else starts:
                self._visit(self._block(start, min(start + _BLOCK, len(self.split))), swapping)
            if self.score() >= (penalty, error - worthwhile):
                if swapping:
                    break
                swapping = True

    def _visit(self, block: _Block, swapping: bool) -> None:
        classes = count_distinct(block.classes)[0]
        if self._is_settled(classes, _CLOSE_AFTER_MOVES):
            return
        penalty, error = self._price_moves(block)
        target = np.lexsort((error, penalty))[:, 0]
        each = np.arange(len(target))
        self._try(block, each, target, None, penalty[each, target], error[each, target])
        for one, two in combinations(range(self.counts.shape[1]), 2):
            if swapping and self.swaps_left and not self._is_settled(classes, _CLOSE_AFTER_SWAPS):
                self.swaps_left -= 1
                self._swap(block, one, two)

    def _is_settled(self, classes: np.ndarray, tolerance: float) -> bool:
        counts = self.counts[classes]
        # Rounding three targets to whole numbers can leave one two thirds of an example away.
        allowed = np.maximum(tolerance * self.totals[classes, None], 0.67)
        lacking = (counts == 0) & (self.penalties[classes] > 0)
        return not lacking.any() and bool((abs(counts - self.targets[classes]) <= allowed).all())

    def _block(self, start: int, stop: int) -> _Block:
        entries = slice(self.bounds[start], self.bounds[stop])
        ends = self.bounds[start + 1 : stop + 1] - entries.start
        widths = self.groups.widths[start:stop] + 1
        return _Block(
            self.split[start:stop],
            self.frozen[start:stop],
            [0, *np.cumsum(widths).tolist()],
            np.repeat(np.arange(stop - start), widths),
            np.insert(self.groups.classes[entries], ends, len(self.counts) - 1).astype(np.intp),
            np.insert(self.groups.counts[entries], ends, self.groups.sizes[start:stop]),
        )

    def _price_moves(self, block: _Block) -> tuple[np.ndarray, np.ndarray]:
        """[groups, splits]: how moving each group alone would change the penalty and the error."""
        own = np.arange(len(block.owners)), block.split[block.owners]
        counts, moved = self.counts[block.classes], block.counts[:, None]
        excess = counts - self.targets[block.classes]
        weights, penalties = self.weights[block.classes], self.penalties[block.classes]
        leaving = weights[own] * block.counts * (block.counts - 2 * excess[own])
        error = weights * moved * (moved + 2 * excess) + leaving[:, None]
        emptying = penalties[own] * (counts[own] == block.counts)
        penalty = emptying[:, None] - penalties * (counts == 0)
        error[own] = penalty[own] = 0
        penalty[block.frozen[block.owners]] = np.inf
        return np.add.reduceat(penalty, block.bounds[:-1]), np.add.reduceat(
            error, block.bounds[:-1]
        )

    def _swap(self, block: _Block, one: int, two: int) -> None:
        """A swap costs what its two moves do, less what the two groups have in common."""
        ones, twos = np.flatnonzero(block.split == one), np.flatnonzero(block.split == two)
        if not len(ones) or not len(twos):
            return
        side = block.split[block.owners]
        in_one, in_two = (
            np.bincount(block.classes[side == s], minlength=len(self.counts)) for s in (one, two)
        )
        common = np.flatnonzero(in_one * in_two)
        common = common[np.argsort(-(in_one * in_two)[common], kind="stable")[:_MOST_SWAP_CLASSES]]
        column = np.full(len(self.counts), -1)
        column[common] = np.arange(len(common))
        table = np.zeros((len(block.split), len(common) + 1))
        table[block.owners, column[block.classes]] = block.counts
        table = table[:, :-1]

        # Whole numbers multiply exactly, so the product cannot vary with the BLAS or its threads.
        scaled = table * np.sqrt(self.class_weights[common])
        unit = np.sqrt((scaled**2).sum(axis=1).max()) / 2**26
        scaled = np.rint(scaled / unit)
        overlap = scaled[twos] @ scaled[ones].T
        overlap *= 2 * unit**2 * (self.split_weights[one] + self.split_weights[two])
        move_penalty, move_error = self._price_moves(block)
        error = move_error[twos, one, None] + move_error[ones, two] - overlap
        penalty = move_penalty[twos, one, None] + move_penalty[ones, two]
        sole_one = (table[ones] == self.counts[common, one]) * self.penalties[common, one]
        sole_two = (table[twos] == self.counts[common, two]) * self.penalties[common, two]
        if sole_one.any() or sole_two.any():
            penalty -= np.sign(table[twos]) @ sole_one.T + sole_two @ np.sign(table[ones]).T
        error[penalty > penalty.min(axis=1, keepdims=True)] = np.inf
        best = np.arange(len(twos)), error.argmin(axis=1)
        self._try(block, twos, np.full(len(twos), one), ones[best[1]], penalty[best], error[best])

    def _try(
        self,
        block: _Block,
        groups: np.ndarray,
        targets: np.ndarray,
        partners: np.ndarray | None,
        penalty: np.ndarray,
        error: np.ndarray,
    ) -> None:
        """Makes the promising changes, best first, if they still help after those before them."""
        promising = np.flatnonzero((penalty < 0) | ((penalty == 0) & (error < -_LEAST_GAIN)))
        misses = 0
        for i in promising[np.lexsort((error[promising], penalty[promising]))].tolist():
            home, target = int(block.split[groups[i]]), int(targets[i])
            moves = [(groups[i], home, target)]
            if partners is not None:
                moves.append((partners[i], target, home))
            if home == target or block.split[moves[-1][0]] != moves[-1][1]:
                continue
            prices = [self._move(block, *move) for move in moves]
            if tuple(map(sum, zip(*prices, strict=True))) < (0, -_LEAST_GAIN):
                misses = 0
                continue
            for group, source, destination in moves:
                self._shift(block, group, destination, source)
            misses += penalty[i] == 0
            if misses > _MOST_MISSES:
                return

    def _move(self, block: _Block, group: int, source: int, target: int) -> tuple[float, float]:
        """Moves a group, and returns the change in penalty and error."""
        entries = slice(block.bounds[group], block.bounds[group + 1])
        classes, moved = block.classes[entries], block.counts[entries]
        here, there = self.counts[classes, source], self.counts[classes, target]
        penalty = self.penalties[classes[here == moved], source].sum()
        penalty -= self.penalties[classes[there == 0], target].sum()
        leaving = (moved - 2 * (here - self.targets[classes, source])) * self.split_weights[source]
        joining = (moved + 2 * (there - self.targets[classes, target])) * self.split_weights[target]
        self._shift(block, group, source, target)
        return penalty, (self.class_weights[classes] * moved * (leaving + joining)).sum()

    def _shift(self, block: _Block, group: int, source: int, target: int) -> None:
        entries = slice(block.bounds[group], block.bounds[group + 1])
        self.counts[block.classes[entries], source] -= block.counts[entries]
        self.counts[block.classes[entries], target] += block.counts[entries]
        block.split[group] = target

    def _fill_train(self) -> None:
        """Every class reaches train, even where the search ran out of sweeps."""
        lacking = (self.counts[:, 0] == 0) & (self.penalties[:, 0] > 0)
        for entry in np.flatnonzero(lacking[self.groups.classes]).tolist():
            if not self.counts[self.groups.classes[entry], 0]:
                group = int(np.searchsorted(self.bounds, entry, side="right")) - 1
                self._shift(self._block(group, group + 1), 0, int(self.split[group]), 0)
