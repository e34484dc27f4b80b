"""Whether the device is recognising, and if not, why."""

from dataclasses import replace

from .model_editor import ModelEditor
from .monitor import Monitor
from .schemas import Camera, Health
from .wording import for_page


def camera_of(monitor: Monitor, editor: ModelEditor) -> Camera:
    camera = monitor.camera()
    return replace(camera, error=camera.error and for_page(camera.error, editor.path))


def health_of(monitor: Monitor, editor: ModelEditor) -> Health:
    camera, model = camera_of(monitor, editor), editor.model
    return Health(camera.state, model.id if model else None, camera.error, editor.load_error)


def is_healthy(health: Health) -> bool:
    """An earlier model that still answers counts: a restart would leave the device with none."""
    lacks_model = health.model is None and health.model_error is not None
    return health.camera == "live" and not health.camera_error and not lacks_model
