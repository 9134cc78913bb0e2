"""One kernel in one tree."""

import hashlib
import json
import posixpath
from dataclasses import dataclass
from functools import cached_property

from perfgate.build.dependencies import includes, references
from perfgate.build.dependencies.includes import IncludeScan
from perfgate.devices.base import Device
from perfgate.devices.registry import DEVICES
from perfgate.errors import UsageError
from perfgate.kinds import registry
from perfgate.kinds.base import Dependencies, Kind
from perfgate.kinds.suite import declaration
from perfgate.repo.tree import Tree
from perfgate.spec.model import Spec
from perfgate.spec.settings import Settings
from perfgate.spec.suites import Suite


@dataclass(frozen=True, eq=False)
class Version:
    """Nothing is read until it is needed, so a kernel that was not selected cannot fail the run."""

    name: str
    folder: str
    tree: Tree
    settings: Settings
    guessed_from: str | None = None
    """The file from which `bench` guessed its kernel.toml."""
    suite: Suite | None = None
    """A suite has this in place of a kernel.toml, and its folder is the repository's root."""
    borrowed: tuple[str, ...] = ()
    """The files of `tree` that its commit lacks, and that were taken from another version."""

    @property
    def file(self) -> str:
        return self.spec.file if self.suite else posixpath.join(self.folder, "kernel.toml")

    @property
    def is_ad_hoc(self) -> bool:
        """Whether --run made it. Its name then stands for another command each time, so it has no baseline."""
        return self.suite is not None and self.suite.file is None

    @property
    def discovers_cases(self) -> bool:
        """Whether only running it shows its cases, which are then told apart by name and not by their values."""
        return self.suite is not None or not (self.problem or self.spec.cases)

    @cached_property
    def spec(self) -> Spec:
        tree = self.tree
        if self.suite:
            return declaration.spec_of(self.suite, tree)
        if (data := tree.read(self.file)) is None:
            raise UsageError(f"{self.file}: a link to a file that the repository does not hold; commit that file")
        neighbours = tree.names_in(self.folder)
        return registry.load_spec(data, self.folder, neighbours, tree.may_hold, tree.read, self.guessed_from)

    @cached_property
    def problem(self) -> UsageError | None:
        """Why its declaration cannot be read, if it cannot."""
        try:
            _ = self.spec
        except UsageError as error:
            return error
        return None

    @property
    def kind(self) -> Kind:
        return registry.KINDS[self.spec.kind]

    @property
    def device(self) -> Device:
        return DEVICES[self.spec.device]

    @cached_property
    def includes(self) -> IncludeScan:
        return includes.scan(self.tree, self.spec)

    @cached_property
    def dependencies(self) -> Dependencies:
        return self.kind.dependencies(self)

    @cached_property
    def digest(self) -> str:
        """Covers the code and how it is built and launched. Baselines store it, so what it covers cannot change."""
        spec = self.spec
        sizes = (*spec.launch.grid, *spec.launch.block, spec.launch.shared) if spec.launch else ()
        parts = (spec.sources, spec.entry, spec.flags, spec.include, [size.text for size in sizes])
        inline = [spec.inline_code] if spec.inline_code else []
        text = json.dumps([[*parts, *inline], sorted(self.dependencies.files.items())])
        return "sha256:" + hashlib.sha256(text.encode()).hexdigest()

    @property
    def tolerance(self) -> tuple[float | None, float | None]:
        """Its rtol and atol, from its declaration or else from the repository's settings."""
        spec, settings = self.spec, self.settings
        return settings.rtol if spec.rtol is None else spec.rtol, settings.atol if spec.atol is None else spec.atol

    @property
    def threshold(self) -> float | None:
        return self.spec.threshold or self.settings.threshold

    @property
    def memory_threshold(self) -> float | None:
        return self.spec.memory_threshold or self.settings.memory_threshold

    @cached_property
    def reference_files(self) -> dict[str, str | None]:
        """The blob ids of the reference, and of the modules beside it that it could import."""
        if self.spec.reference is None:
            return {}
        folder, name = posixpath.split(self.spec.path(self.spec.reference))
        names = {name, *(each for each in self.tree.names_in(folder) if each.endswith(".py"))}
        names -= {source for source in self.spec.sources if source != name}
        return {each: self.tree.blob(posixpath.join(folder, each)) for each in names}

    @cached_property
    def reference_stands_alone(self) -> bool:
        return references.stands_alone(self.tree, self.spec)

    @cached_property
    def reference_inputs(self) -> dict[str, str | None]:
        """Those, and every other file that can change what the reference gives."""
        return {**self.reference_files, **references.inputs_of(self.tree, self.spec)}
