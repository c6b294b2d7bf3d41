"""The groups of a slide's nuclei that have figures: the whole, each region, and each class within each case."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from wsiseg.results.ground import Areas, Ground, without_overlaps
from wsiseg.results.summary import ALL
from wsiseg.segmentation.membership import Pairs
from wsiseg.slides.annotations import Annotation


class Owner(NamedTuple):
    """Whose tissue it is: a TMA core's case, else the core itself. Outside cores both are empty."""

    case: str = ""
    core: str = ""

    @classmethod
    def of(cls, core: Annotation) -> Owner:
        return cls(core.case, "" if core.case else core.name)


def class_name(kind: str) -> str:
    return f"{ALL} (class)" if kind == ALL else kind


class Groups:
    """Group 0 is the slide, and the regions follow. After them comes a group for each of `pools`: (owner, class)."""

    def __init__(self, ground: Ground) -> None:
        self._ground, regions = ground, ground.regions
        self._names = pa.array([region.name for region in regions], pa.string())
        owners = _numbered([Owner(), *(Owner.of(region) for region in regions if region.is_core)])
        classes = _numbered([ALL, *(class_name(region.kind) for region in regions if region.kind)])
        self._owner_of = np.array([owners[Owner.of(each)] if each.is_core else -1 for each in regions], np.int64)
        self._class_of = np.array([classes.get(class_name(region.kind), -1) for region in regions], np.int64)
        self._classes, self.first_pool = len(classes), 1 + len(regions)
        self._known = {id(region.polygon): ground.areas(region.polygon) for region in regions}
        self.slide = self._areas([region.polygon for region in regions]) if regions else ground.surveyed

        pieces = self._pieces(list(owners), list(classes)) if regions else {}
        self.pools = list(pieces)
        keys = np.array([owners[owner] * len(classes) + classes[name] for owner, name in pieces], np.int64)
        self._pool_of = np.full(len(owners) * len(classes), -1)
        self._pool_of[keys] = self.first_pool + np.arange(len(keys))
        self.tissue_mm2 = [
            self.slide.tissue_mm2,
            *(self._known[id(region.polygon)].tissue_mm2 for region in regions),
            *(self._areas(polygons).tissue_mm2 for polygons in pieces.values()),
        ]

    def __len__(self) -> int:
        return len(self.tissue_mm2)

    def _areas(self, polygons: list[shapely.Geometry]) -> Areas:
        """What they cover, with overlaps counted once."""
        parts = [self._known.get(id(part)) or self._ground.areas(part) for part in without_overlaps(polygons)]
        return Areas(sum(part.tissue_mm2 for part in parts), sum(part.pen_mm2 for part in parts))

    def _pieces(self, owners: list[Owner], classes: list[str]) -> dict[tuple[Owner, str], list[shapely.Geometry]]:
        """The polygons of each pool."""
        regions, pieces = self._ground.regions, defaultdict(list)
        cores = [index for index, region in enumerate(regions) if region.is_core]
        tree = shapely.STRtree([regions[index].polygon for index in cores])
        for index, region in enumerate(regions):
            own_class = [classes[self._class_of[index]]] if region.kind else []
            if region.is_core and not region.is_missing:
                pieces[Owner.of(region), ALL].append(region.polygon)
            rest = region.polygon
            for core in [cores[k] for k in tree.query(region.polygon, "intersects")] if cores else []:
                rest -= regions[core].polygon
                for name in own_class:
                    pieces[owners[self._owner_of[core]], name].append(region.polygon & regions[core].polygon)
            if not rest.is_empty:
                for name in (ALL, *own_class):
                    pieces[Owner(), name].append(rest)
        return pieces

    def members(self, rows: pa.RecordBatch) -> Pairs:
        """Which groups each row of the table belongs to, by its column `regions`."""
        everyone = np.arange(len(rows))
        if not self._ground.regions:
            return Pairs(everyone, np.zeros_like(everyone))
        holders = pc.index_in(rows["regions"].flatten(), self._names).to_numpy().astype(np.int64)
        held = Pairs(pc.list_parent_indices(rows["regions"]).to_numpy(), holders)
        classed, owned = held.regrouped(self._class_of), held.regrouped(self._owner_of)
        unowned = np.setdiff1d(everyone, owned.rows)
        classed, owned = _with_group_0(classed, everyone), _with_group_0(owned, unowned)

        # Each of a nucleus's classes goes with each of its owners.
        starts = owned.starts(len(rows))
        repeats = np.diff(starts)[classed.rows]
        nth_owner = np.arange(repeats.sum()) - np.repeat(np.cumsum(repeats) - repeats, repeats)
        pooled = np.repeat(classed.rows, repeats)
        keys = owned.groups[starts[pooled] + nth_owner] * self._classes + np.repeat(classed.groups, repeats)
        pools = Pairs(pooled, keys).regrouped(self._pool_of)
        return _with_group_0(Pairs(np.r_[held.rows, pools.rows], np.r_[held.groups + 1, pools.groups]), everyone)


def _with_group_0(pairs: Pairs, rows: np.ndarray) -> Pairs:
    return Pairs.distinct(np.r_[pairs.rows, rows], np.r_[pairs.groups, np.zeros_like(rows)])


def _numbered[Key](keys: list[Key]) -> dict[Key, int]:
    return {key: number for number, key in enumerate(dict.fromkeys(keys))}
