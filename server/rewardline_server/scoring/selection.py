"""The rewards that a request names, and what follows from them."""

from collections.abc import Sequence

from rewardline import FingerprintMismatch, RequestError
from rewardline.internal.fingerprint import describe_change, make_fingerprint
from rewardline_server.registry.catalog import Reward
from rewardline_server.registry.fingerprint import digest
from rewardline_server.scoring.prepare import fields_read


class Selection:
    def __init__(self, rewards: Sequence[Reward], recording: bool) -> None:
        self.rewards = rewards
        self.fingerprint = make_fingerprint([digest(reward.identity) for reward in rewards])
        self.needs_groups = any(reward.needs_group for reward in rewards)
        setups = [setup for reward in rewards for setup in reward.setups()]
        self.size = len(setups)
        """The number of rewards that do the work, inside composites or not."""
        self.types = ",".join(sorted({setup.type.definition.name for setup in setups}))
        """The types of those rewards. Each combination has a queue, so a slow reward cannot fill a fast one's."""
        read = {field for setup in setups for field in setup.reads}
        read.update(*(fields_read(each.spec) for reward in rewards for each in reward.walk()))
        optional = ("token_ids",) if recording else ("prompt", "answer", "info", "token_ids")
        self.unread = [field for field in optional if field not in read]
        """The long fields that a caller need not send."""

    def check_fingerprint(self, pinned: str | None) -> None:
        if pinned is not None and pinned != self.fingerprint:
            change = describe_change(pinned, self.fingerprint, [reward.name for reward in self.rewards])
            message = f"{change}: the fingerprint is now {self.fingerprint}"
            raise FingerprintMismatch(message, 409, "fingerprint_mismatch", "fingerprint")

    def refuse_group_rewards(self, field: str) -> None:
        for reward in self.rewards:
            if reward.needs_group:
                message = f"{reward.name!r} scores whole groups, and this caller may see only part of one"
                raise RequestError(message, 422, "needs_group", field)
