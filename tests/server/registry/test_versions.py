"""A built-in's scores change only with its version, because that is all that the fingerprint knows of its code."""

import json

import pytest

from tests.server.registry.score_corpus import CORPUS, PINNED, built_ins, corpus_service, versions

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with corpus_service(tmp_path_factory.mktemp("corpus")) as running:
        yield running


def test_every_built_in_has_a_corpus():
    assert sorted(CORPUS) == sorted(built_ins())


@pytest.mark.parametrize("name", CORPUS)
def test_the_scores_are_those_of_this_version(service, name):
    pinned = json.loads(PINNED.read_text())[name]
    assert versions(name) == pinned["versions"], "Run python -m tests.server.registry.score_corpus"
    assert service.scores(name, *CORPUS[name]) == pytest.approx(pinned["scores"], abs=1e-3), (
        f"Raise the VERSION of {name}, or CORE_VERSION if shared code changed"
    )
