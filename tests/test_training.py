import gc
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest
import torch
from attrs import evolve
from numba.core.compiler_lock import global_compiler_lock
from rich.console import Console
from rich.progress import Progress
from simulated_gpu import simulated_gpu

import folq
from folq.backends.protocol import Batch
from folq.backends.registry import backend_class
from folq.engine.evaluators import evaluator_for
from folq.training import budget
from folq.training.embedding import learner, pools, recipes, trainer
from folq.training.embedding.batches import BatchLoader
from folq.training.embedding.losses import _LogSumExp
from folq.training.embedding.pools import PseudoLabels, QuerySampler
from folq.training.embedding.recipes import default_recipe, paper_recipe
from folq.training.fuzzy.learner import VectorLearner
from folq.training.optimisers import RowAdam
from folq.training.rng import StepRng

MODELS = pytest.mark.parametrize("name", ["bidag", "cyle"])
RING = [(f"n{i}", relation, f"n{(i + hop) % 40}") for i in range(40) for relation, hop in (("next", 1), ("skip", 2))]
SMALL_GRAPHS = [  # A star, a chain, separate pairs, one relation to each fact, and every possible fact.
    [("hub", "r", str(i)) for i in range(20)],
    [(str(i), "r", str(i + 1)) for i in range(21)],
    [(f"a{i}", "r", f"b{i}") for i in range(22)],
    [(str(i), f"r{i or ''}", str(i // 2)) for i in range(23)],
    [(head, "r", tail) for head in "abcde" for tail in "abcde"],
]


def train(graph, name="cyle", **options):
    return folq.train(graph, name, **{"progress": False, "device": "cpu", "batch_size": 64, **options})


def same_weights(first, second):
    return all(map(torch.equal, first.backend.state_dict().values(), second.backend.state_dict().values()))


@MODELS
def test_a_short_run_finds_held_out_facts(world, name):
    model = train(world, name, steps=250, batch_size=128)
    assert folq.evaluate(model, world)["1p"].mrr > 0.15  # Chance is below 0.01.
    assert [entry["step"] for entry in model.training["history"]] == [100, 200, 250]


@MODELS
def test_the_seed_alone_decides_the_model(name, tmp_path, monkeypatch):
    """Not the order of the facts, and not the test split, which training never reads."""
    monkeypatch.setattr(recipes, "_LEAST_MINUTES_FOR_TEACHER", 0 if name == "bidag" else 2)
    (tmp_path / "train.tsv").write_text("".join("\t".join(fact) + "\n" for fact in reversed(RING)))
    (tmp_path / "test.tsv").write_text("n0\tnext\tn7\nn1\tother\tstranger\n")
    outside = torch.get_rng_state()
    first = train(RING, name, steps=5)
    assert same_weights(first, train(tmp_path, name, steps=5))
    assert not same_weights(first, train(RING, name, steps=5, seed=1))
    assert torch.equal(outside, torch.get_rng_state())


@MODELS
def test_a_step_leaves_no_tensor_for_the_cycle_collector(name, monkeypatch):
    step, alive = learner.Learner.step, []

    def counting(*arguments):
        alive.append(sum(type(item) is torch.Tensor for item in gc.get_objects()))
        return step(*arguments)

    monkeypatch.setattr(learner.Learner, "step", counting)
    gc.disable()
    try:
        train(RING, name, steps=4, validate=False)
    finally:
        gc.enable()
    assert alive[3] == alive[2]


def test_held_out_facts_are_not_trained_on(monkeypatch):
    samplers, start = [], QuerySampler.__init__
    monkeypatch.setattr(
        QuerySampler, "__init__", lambda sampler, *rest: samplers.append(sampler) or start(sampler, *rest)
    )
    heads, relations, tails = train(RING, steps=1).held_out.T
    assert len(heads) == 4
    assert not samplers[0].edges.has(heads, 2 * relations, tails).any()


@pytest.mark.parametrize("name", ["fuzzy", "bidag", "cyle"])
@pytest.mark.parametrize("facts", [[("a", "r", "b")], [("a", "r", "a")], *SMALL_GRAPHS], ids=len)
def test_a_degenerate_graph_trains(name, facts):
    answers = folq.query("r($a, ?X)").answer(facts, train(facts, name, steps=3), params={"a": facts[0][0]})
    assert answers[0].known
    assert np.isfinite([answer.score for answer in answers]).all()


def tick_with(monkeypatch, owner, method, seconds):
    """From now on, time passes only in that method."""
    now, original = [0.0], getattr(owner, method)

    def ticking(*arguments):
        now[0] += seconds
        return original(*arguments)

    monkeypatch.setattr(budget, "monotonic", lambda: now[0])
    monkeypatch.setattr(owner, method, ticking)
    return now


def test_minutes_bound_the_whole_run_but_for_the_first_step(monkeypatch):
    tick_with(monkeypatch, learner.Learner, "step", 0.25)
    assert train(RING, minutes=1).training["recipe"]["steps"] == 1 + 240


def test_compiling_is_off_the_clock(monkeypatch):
    now, step = tick_with(monkeypatch, learner.Learner, "step", 0.25), learner.Learner.step

    def compiling(self, progress):
        if self.steps == 5:
            with global_compiler_lock:
                now[0] += 1000
        return step(self, progress)

    monkeypatch.setattr(learner.Learner, "step", compiling)
    assert train(RING, minutes=1).training["recipe"]["steps"] == 1 + 240


@pytest.mark.parametrize("name", ["fuzzy", "gqe"])
def test_with_no_budget_the_clock_does_not_decide_the_model(name, monkeypatch):
    monkeypatch.setattr(recipes, "default_minutes", lambda _: 0.05)
    monkeypatch.setattr(recipes, "_LEAST_MINUTES_FOR_TEACHER", 0)
    monkeypatch.setattr(budget, "monotonic", lambda: 0.0)
    quick = train(RING, name)
    monkeypatch.setattr(budget, "monotonic", count(step=100.0).__next__)
    assert same_weights(train(set(RING), name), quick)
    assert quick.training["recipe"]["steps"] > 100


def test_each_stage_gets_its_least_when_the_time_is_up(world, monkeypatch, capsys):
    monkeypatch.setattr(budget, "monotonic", count(step=100.0).__next__)
    model = folq.train(world, minutes=0.01)
    steps, links = re.search(r"Calibrated in (\d+) steps on (\d+) hidden", capsys.readouterr().err).groups()
    assert int(steps) >= 100
    assert int(links) > 400
    assert model.training["recipe"]["steps"] > 100
    assert folq.evaluate(model, world, shapes=["1p"], detailed=False)["1p"].mrr > 0.5


def test_the_bar_moves_through_every_stage_with_the_time_left(monkeypatch):
    updates = []
    monkeypatch.setattr(Console, "is_terminal", True)
    monkeypatch.setattr(Progress, "update", lambda *_, completed, description: updates.append((completed, description)))
    train(RING, "fuzzy", steps=20, progress=True)
    positions, texts = zip(*updates, strict=True)
    assert list(positions) == sorted(positions)
    assert positions[-1] > 0.95
    stages = Counter(re.fullmatch(r"(.*), about [\d:]+ left", text)[1] for text in texts)
    later = ["finding rules in all the facts", "scoring hidden links", "calibrating"]
    assert list(stages) == ["finding rules", "learning vectors", *later]
    assert min(stages.values()) > 1


def test_a_diverging_run_stops_and_keeps_its_best_model(monkeypatch):
    step, healthy = learner.Learner.step, 110

    def failing(self, progress):
        if self.steps == healthy:
            self.model.relations.weight.data.fill_(torch.nan)
        return step(self, progress)

    monkeypatch.setattr(learner.Learner, "step", failing)
    with pytest.warns(UserWarning, match="diverged"):
        model = train(RING, "bidag", steps=1000)
    assert model.training["kept_step"] == 100
    assert np.isfinite(folq.query("next(n0, ?X)").scores(RING, model)).all()
    healthy = 0
    with pytest.raises(folq.ModelError, match="diverged"):
        train(RING, "bidag", steps=1000)


def test_diverging_vectors_are_dropped_for_the_last_sound_ones(monkeypatch):
    step = VectorLearner.step

    def failing(self, progress):
        if self.steps == 110:
            self.relations.fill_(torch.nan)
        return step(self, progress)

    monkeypatch.setattr(VectorLearner, "step", failing)
    with pytest.warns(UserWarning, match="diverged"):
        model = train(RING, "fuzzy", steps=1000)
    assert model.training["recipe"]["steps"] == 100
    assert np.isfinite(folq.query("next(n0, ?X)").scores(RING, model)).all()
    model.backend.entity_vectors[3] = torch.nan
    with pytest.raises(folq.ModelError, match="NaN"):
        folq.query("next(n0, ?X)").scores(RING, model)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_lesson_has_true_positives_and_ignores_exactly_the_answers_and_repeats(world, device):
    recipe = evolve(default_recipe("bidag", world, 3), batch_size=100)
    with simulated_gpu():
        loader = BatchLoader(QuerySampler(world, recipe, list(recipe.shares), 0, steps=30), torch.device(device))
        drawn = [loader.at(step) for step in (0, 1, 300)]
    for lesson in drawn:
        exact = evaluator_for(None, world, world.edges())
        answers = np.concatenate([next(exact.scores(Batch(b.roots, b.ids.numpy()))) for b in lesson.batches()]) > 0
        assert np.take_along_axis(answers, lesson.positives.numpy(), 1).all()
        repeats = np.diff(lesson.negatives, prepend=-1) == 0
        assert repeats.any()
        assert (lesson.ignored.numpy() == answers[:, lesson.negatives] | repeats).all()


def test_a_lesson_depends_neither_on_those_before_it_nor_on_the_cores(world, monkeypatch):
    recipe = evolve(default_recipe("bidag", world, 3), batch_size=100)

    def loader(threads, steps):
        monkeypatch.setattr(pools, "ThreadPoolExecutor", lambda _: ThreadPoolExecutor(threads))
        own = BatchLoader(QuerySampler(world, recipe, list(recipe.shares), 0, steps=45), torch.device("cpu"))
        return {step: [part.tolist() for part in own.at(step)[1:]] for step in steps}

    in_order, scattered = loader(1, range(60)), loader(4, [59, 31, 32, 44, 45, 0])
    assert all(in_order[step] == lesson for step, lesson in scattered.items())
    assert len({tuple(negatives) for *_, negatives, _ in in_order.values()}) == 60


def test_distinct_draws_are_distinct_and_even():
    dice = StepRng(0, torch.device("cpu"))
    draws = dice.distinct(13, 2000, 9)
    assert (draws.sort().values.diff() > 0).all()
    assert (draws.flatten().bincount() / 2000).tolist() == pytest.approx([9 / 13] * 13, abs=0.04)


def test_fixed_queries_all_come_up_before_any_repeats(world):
    recipe = evolve(default_recipe("bidag", world, 1), batch_size=2)
    sampler = QuerySampler(world, recipe, ["1p"], 0, steps=255)
    drawn = [sampler.pool(number) for number in range(len(sampler.edges.groups) // 510)]
    taken = np.concatenate([pool.ids[pool.order.ravel()] for pool in drawn])
    assert len(np.unique(taken, axis=0)) == len(taken) > 1000


def test_the_sparse_gradient_of_the_softmax_is_near_the_true_one():
    scores = (3 * torch.randn(20, 500, generator=torch.Generator().manual_seed(0))).requires_grad_()
    ignored = scores == scores.amax(1, keepdim=True)
    ours, true = _LogSumExp.apply(scores, ignored), scores.masked_fill(ignored, -1e9).logsumexp(1)
    torch.testing.assert_close(ours, true)
    sparse, dense = (torch.autograd.grad(total.sum(), scores)[0] for total in (ours, true))
    assert (sparse == 0).float().mean() > 0.5
    assert (sparse - dense).abs().sum(1).mean() < 0.1  # Under 5% of the mass has moved.


def test_updating_rows_equals_dense_adam_without_momentum():
    generator = torch.Generator().manual_seed(0)
    ours, dense = torch.ones(9, 4), torch.ones(9, 4, requires_grad=True)
    by_rows, whole = RowAdam(ours), torch.optim.Adam([dense], 0.1, (0.0, 0.999))
    for _ in range(60):
        rows, targets = torch.randint(9, (3,), generator=generator), torch.randn(3, 4, generator=generator)
        by_rows.step(torch.tensor(0.1), rows, 2 * (ours[rows] - targets))
        whole.zero_grad()
        (dense[rows] - targets).square().sum().backward()
        whole.step()
    torch.testing.assert_close(ours, dense, atol=1e-4, rtol=0)


def test_a_guess_is_an_answer_as_often_as_its_chance():
    graph = folq.load([("a", "r", "b"), ("c", "r", "d")])
    a, d = graph.entity_names.lookup("ad")
    guesses = PseudoLabels(np.array([[a, 0, d]]), np.array([0.25], np.float32))
    sampler = QuerySampler(graph, evolve(default_recipe("gqe", graph, 1), batch_size=1), ["1p"], 0, guesses, steps=30)
    drawn = map(sampler.pool, range(100))
    sizes = np.concatenate([pool.answers.counts[(pool.ids == [a, 0]).all(1)] for pool in drawn])
    assert 0.17 < (sizes == 2).mean() < 0.33


def test_the_teacher_guesses_held_out_facts_and_no_stored_one(world, monkeypatch):
    seen, guess = [], trainer.guess_missing_facts
    monkeypatch.setattr(recipes, "_LEAST_MINUTES_FOR_TEACHER", 0)
    monkeypatch.setattr(
        trainer, "guess_missing_facts", lambda *given: seen.extend([given[1], guess(*given)]) or seen[1]
    )
    train(world, "gqe", steps=300, batch_size=256, validate=False)
    graph, guesses = seen
    heads, relations, tails = guesses.facts[np.argsort(-guesses.chances)].T
    assert not graph.edges("train").has(heads, 2 * relations, tails).any()
    assert graph.edges("valid").has(heads, 2 * relations, tails)[:100].sum() > 20  # Chance is below 0.01.


@MODELS
def test_the_paper_preset(name):
    model = train(RING, name, preset="paper", steps=3, batch_size=8, precision="fp32", validate=False)
    bidag, cyle = {"dim": 400, "gamma": 30, "layers": 3, "heads": 6}, {"dim": 800, "gamma": 20, "hidden": 1600}
    assert (model.sizes, model.training["precision"]) == (bidag if name == "bidag" else cyle, "fp32")


@pytest.mark.parametrize(("name", "rates"), [("bidag", [0.5, 0.75, 0.5, 0.25]), ("cyle", [1, 1, 0.2, 0.04])])
def test_the_papers_schedules(world, name, rates):
    recipe = evolve(paper_recipe(name, world), batch_size=30)
    small = {key: min(value, 4) for key, value in recipe.sizes.items()}
    model = backend_class(name)(len(world.entities), 16, **small)
    run = learner.Learner(model, QuerySampler(world, recipe, ["1p", "2i"], 0), bf16=False)
    shapes = [[shape for shape, _ in run.loader.at(step).layout] for step in range(3)]
    assert shapes == ([["1p"], ["2i"], ["1p"]] if name == "cyle" else [["1p", "2i"]] * 3)
    for progress, rate in zip([0.1, 0.4, 0.6, 0.8], rates, strict=True):
        run.step(progress)
        assert run.rate.item() == pytest.approx(rate * recipe.learning_rate)
    assert max(tensor for tensor in run.moments if not tensor.dim()) == (1 if name == "cyle" else 4)


def test_a_large_table_is_updated_only_where_it_is_used(world):
    start, after = (train(world, "bidag", steps=steps, batch_size=4, validate=False) for steps in (1, 2))
    changed = (start.backend.entities.weight != after.backend.entities.weight).any(1)
    assert 0 < changed.sum() < len(world.entities)


@pytest.mark.parametrize(
    "options",
    [
        {"minutes": 0},
        {"minutes": float("nan")},
        {"steps": -1},
        {"steps": 1, "minutes": 1},
        {"batch_size": 0},
        {"seed": -1},
        {"name": "exact"},
        {"name": "transe"},
        {"preset": "fast"},
        {"precision": "fp8"},
        {"device": "abacus"},
    ],
)
def test_bad_settings_are_refused(options):
    with pytest.raises(folq.ModelError):
        train(RING, **options)


def test_a_model_that_cannot_fit_is_refused_before_it_is_built():
    with pytest.raises(folq.ModelError, match=r"needs over [\d,]+ GB"):
        train(RING, "gqe", steps=1, sizes={"dim": 2_000_000})
