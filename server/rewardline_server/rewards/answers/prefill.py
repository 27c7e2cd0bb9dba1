"""The start of an answer that the prompt has written for the policy."""

from rewardline import Sample
from rewardline.sample import message_text


def prompt_ending(sample: Sample) -> str:
    """The text that the completion continues: a text prompt, or a chat's last message."""
    if isinstance(sample.prompt, list):
        return message_text(sample.prompt[-1]) if sample.prompt else ""
    return sample.prompt or ""
