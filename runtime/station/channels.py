"""Keeping a site's models in step with the channels that they follow."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ...toolkit.common.errors import FewsightError
from ...toolkit.model.storage import MANIFEST
from ..fleet.following import ChannelFollower
from ..inference.hot_reload import polling
from ..sources.resolving import as_live
from .site import Options, Site


def open_followers(site: Site[Options]) -> dict[Path, ChannelFollower]:
    """Return a follower for each model folder that has a channel, and fetch any missing model.

    A live camera starts with the model that it has, and so never waits for the network.
    """
    options = site.options
    channels = {camera.model.resolve(): camera.channel for camera in site.cameras if camera.channel}
    is_live = any(as_live(camera.sources[-1]) for camera in site.cameras)
    followers = {}
    for folder, channel in channels.items():
        follower = ChannelFollower(folder, channel, options.engine, options.precision)
        if not (is_live and (folder / MANIFEST).exists()):
            follower.check()
        if not (folder / MANIFEST).exists():
            raise FewsightError(f"There is no model in {folder} yet. {follower.state.error}")
        followers[folder] = follower
    return followers


@contextmanager
def polling_channels(followers: dict[Path, ChannelFollower], seconds: float) -> Iterator[None]:
    """Look at each channel on a thread of its own. The cameras pick up what it installs."""
    with ExitStack() as stack:
        for follower in followers.values():
            stack.enter_context(polling(follower.check, seconds))
        yield
