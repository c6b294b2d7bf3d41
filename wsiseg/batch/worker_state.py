"""What a worker keeps between tasks: the slide that each thread last read, and the model."""

import threading

from wsiseg.batch.attempt import Attempt
from wsiseg.errors import SlideError
from wsiseg.models.card import Model, find_model
from wsiseg.slides.opening import open_slide
from wsiseg.slides.slide import Slide


class _Opened(threading.local):
    attempt_id: str | None = None
    slide: Slide


_opened = _Opened()


def slide_of(attempt: Attempt) -> Slide:
    if _opened.attempt_id != attempt.id:
        if _opened.attempt_id:
            _opened.attempt_id = None
            _opened.slide.close()
        _opened.slide, _opened.attempt_id = open_slide(attempt.entry.path), attempt.id
    return _opened.slide


def model_of(attempt: Attempt) -> Model:
    model = find_model(attempt.method.model)
    if model.checksum != attempt.method.checksum:
        raise SlideError(f"{model.source}: the model changed during the run. Run the command again.")
    return model
