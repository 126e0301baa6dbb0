"""Bayes nets beside pyAgrum and PyBNesian, which each get one thread.

Peers get their data already loaded, and their answers are checked against ours.
"""

import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from harness import DATA, Row, best_time, once

from beliefgym.models import BayesNet, compare_graphs, learn_parameters, learn_structure
from beliefgym.models.bayesnet.dataset import as_dataset


def network(name):
    return BayesNet.read(DATA / "bif" / f"{name}.bif")


def shuffled_sample(net, rows, seed, missing=0.0):
    """Rows with their columns in a random order, and a share of the cells blanked at random."""
    generator = np.random.default_rng(seed)
    table = net.sample(rows, generator)[generator.permutation(net.names)]
    return table.mask(generator.random(table.shape) < missing) if missing else table


def agrum():
    import pyagrum

    pyagrum.setNumberOfThreads(1)
    return pyagrum


def agrum_network(name):
    return agrum().loadBN(str(DATA / "bif" / f"{name}.bif"))


def agrum_learner(table, *template):
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder) / "rows.csv", index=False, na_rep="?")
        learner = agrum().BNLearner(str(path), *template, ["?"])
    learner.setNumberOfThreads(1)
    return learner


def agrum_search(table, method):
    """A call that runs one of pyAgrum's searches and returns the arcs."""
    learner = agrum_learner(table)
    if method == "miic":
        learner.useMIIC()
    else:
        learner.useGreedyHillClimbing()
        learner.useScoreBIC()
    return lambda: [tuple(map(learner.nameFromId, arc)) for arc in learner.learnDAG().arcs()]


def arrow_batch(table):
    """A table of categories, as PyBNesian takes it."""
    import pyarrow

    columns = {
        name: pyarrow.DictionaryArray.from_arrays(column.cat.codes, list(column.cat.categories))
        for name, column in table.items()
    }
    return pyarrow.RecordBatch.from_pydict(columns)


def pybnesian_search(table):
    import pyarrow  # noqa: F401  PyBNesian finds Arrow's library only if this comes first.
    import pybnesian

    batch, kind = arrow_batch(table), pybnesian.DiscreteBNType()
    return lambda: pybnesian.hc(batch, bn_type=kind, score="bic", operators=["arcs"]).arcs()


def _hill_climbing(peer, search):
    true, seeds = network("alarm"), 5
    ours, theirs, our_bits, their_bits = 0, 0, 0, 0
    for table in (shuffled_sample(true, 10_000, seed) for seed in range(seeds)):
        seconds, arcs = once(search(table))
        theirs += seconds / seeds
        ours += best_time(lambda t=table: learn_structure(t, method="hill-climb"), 1) / seeds
        our_bits += learn_structure(table, method="hill-climb").description_length(table) / seeds
        their_bits += learn_parameters(arcs, table).description_length(table) / seeds
    note = f"mean description length {our_bits:,.0f} bits, peer {their_bits:,.0f}"
    return Row("hill climbing, ALARM, 10,000 rows", ours, "search", peer, theirs, 3, note)


def hill_climbing():
    yield _hill_climbing("pyAgrum", lambda table: agrum_search(table, "hill-climb"))
    yield _hill_climbing("PyBNesian", pybnesian_search)


def default_search():
    for name, seeds, target in (("alarm", 5, 2), ("insurance", 3, None), ("child", 3, None)):
        true, results = network(name), []
        learn_structure(true.sample(10_000, 0))
        for table in (shuffled_sample(true, 10_000, seed) for seed in range(seeds)):
            ours, net = once(lambda t=table: learn_structure(t))
            theirs, arcs = once(agrum_search(table, "miic"))
            distances = [compare_graphs(found, true.arcs).distance for found in (net.arcs, arcs)]
            results.append([ours, theirs, *distances])
        ours, theirs, our_distance, their_distance = np.median(results, axis=0)
        note = f"median CPDAG distance {our_distance:g}, peer {their_distance:g}"
        job = f"default search, {name}, 10,000 rows"
        yield Row(job, ours, "search", "pyAgrum MIIC", theirs, target, note)


def complete_data():
    """Each side has the rows in its own form: a `Dataset`, or an Arrow batch."""
    true = network("alarm")
    for rows in (1000, 100_000):
        table = shuffled_sample(true, rows, 0)
        batch, table = arrow_batch(table), as_dataset(table, true.states)
        import pybnesian

        def peer(batch=batch):
            net = pybnesian.DiscreteBN(list(true.names), true.arcs)
            net.fit(batch)
            return net

        fit = partial(learn_parameters, true, table, prior=0)
        scores = partial(fit().log_likelihood, table), partial(peer().slogl, batch)
        np.testing.assert_allclose(scores[0](), scores[1]())
        for job, (ours, theirs) in {
            "learn_parameters": (fit, peer),
            "log_likelihood": scores,
        }.items():
            job = f"`{job}`, ALARM, {rows:,} complete rows"
            yield Row(job, best_time(ours), "call", "PyBNesian", best_time(theirs))


def em():
    true, peer_net = network("alarm"), agrum_network("alarm")
    table = shuffled_sample(true, 1000, 0, missing=0.2)

    def fit():
        return learn_parameters(true, table, prior=1, max_iterations=2)

    learner = agrum_learner(table, peer_net)
    learner.useSmoothingPrior(1)
    learner.useEM(1e-12)
    learner.EMsetMaxIter(2)
    theirs, fitted = once(lambda: learner.learnParameters(peer_net.dag()))
    with tempfile.TemporaryDirectory() as folder:
        agrum().saveBN(fitted, path := f"{folder}/net.bif")
        their_fit = BayesNet.read(path).log_likelihood(table)
    yield Row(
        "EM, ALARM, 1,000 rows, 20% missing",
        best_time(fit) / fit().report.iterations,
        "step",
        "pyAgrum",
        theirs / learner.EMnbrIterations(),
        100,
        f"with set-up; log-likelihood {fit().log_likelihood(table):,.0f}, peer {their_fit:,.0f}",
    )


def _eight_findings(net, rows):
    shown = np.random.default_rng(0).random((rows, len(net.names))).argsort(axis=1) < 8
    return net.sample(rows, 0).where(shown)


def _marginals(name, rows, single_target=None, batch_target=None):
    net, peer_net = network(name), agrum_network(name)
    engine = agrum().LazyPropagation(peer_net)
    table = _eight_findings(net, rows)
    cases = [row.dropna().to_dict() for _, row in table[: rows // 500 + 5].iterrows()]

    def peer():
        for case in cases:
            engine.setEvidence(case)
            engine.makeInference()
            for node in range(len(net.names)):
                engine.posterior(node)

    theirs, batch = best_time(peer) / len(cases), net.posteriors(table)
    for variable, marginal in net.marginals(cases[-1]).items():
        for answer in (list(marginal.values()), batch[variable][len(cases) - 1]):
            np.testing.assert_allclose(answer, engine.posterior(variable).toarray(), atol=1e-6)
    singly = best_time(lambda: list(map(net.marginals, cases))) / len(cases)
    together = best_time(lambda: net.posteriors(table)) / rows
    job = f"all marginals of {name} given 8 findings"
    yield Row(job, singly, "query", "pyAgrum", theirs, single_target)
    yield Row(f"{job}, in a batch of {rows:,}", together, "query", "pyAgrum", theirs, batch_target)


def _single_questions(name):
    """The peer keeps its engine from case to case. Cases on which its `mpe` fails are left out."""
    net, peer_net = network(name), agrum_network(name)
    cases = [row.dropna().to_dict() for _, row in _eight_findings(net, 5).iterrows()]
    target = next(each for each in net.order[::-1] if all(each not in case for case in cases))
    whole, aimed = agrum().LazyPropagation(peer_net), agrum().LazyPropagation(peer_net)
    aimed.addTarget(target)

    def given(engine, case):
        engine.setEvidence(case)
        return engine

    def answers_to(ask, case):
        with suppress(agrum().FatalError):
            return ask(case) is not None

    questions = {
        "query": (
            lambda case: list(net.query(target, case).values()),
            lambda case: given(aimed, case).posterior(target).toarray(),
        ),
        "probability": (net.probability, lambda case: given(whole, case).evidenceProbability()),
        "most_probable": (
            net.most_probable,
            lambda case: given(whole, case).mpe(),
        ),
    }
    for job, (ours, theirs) in questions.items():
        if not (asked := [case for case in cases if answers_to(theirs, case)]):
            continue
        answers = ours(asked[0]), theirs(asked[0])
        if job == "most_probable":  # Two explanations may tie.
            pair = answers[0], answers[1].todict(withLabels=True)
            answers = [net.log_probability(asked[0] | each) for each in pair]
        np.testing.assert_allclose(*answers, rtol=1e-4)
        times = [
            best_time(lambda ask=ask, asked=asked: list(map(ask, asked)), 2) / len(asked)
            for ask in (ours, theirs)
        ]
        yield Row(f"`{job}` in {name}, given 8 findings", times[0], "query", "pyAgrum", times[1])


def single_questions():
    yield from _single_questions("alarm")
    yield from _single_questions("pigs")


def inference():
    yield from _marginals("alarm", 10_000, 10, 100)
    yield from _marginals("pigs", 20)


def sampling():
    net, peer_net = network("alarm"), agrum_network("alarm")
    generator = agrum().BNDatabaseGenerator(peer_net)
    theirs = best_time(lambda: generator.drawSamples(100_000), 1)
    ours = best_time(lambda: net.sample(100_000, 0))
    yield Row("100,000 samples of ALARM", ours, "call", "pyAgrum", theirs, 10)

    case, engine = _eight_findings(net, 1).iloc[0].dropna().to_dict(), agrum().WeightedSampling

    def weighted_by_peer():
        sampler = engine(peer_net)
        sampler.setEvidence(case)
        sampler.setEpsilon(0)
        sampler.setMinEpsilonRate(0)
        sampler.setMaxIter(10_000)
        sampler.makeInference()
        return sampler.nbrIterations()

    theirs, drawn = once(weighted_by_peer)
    ours = best_time(partial(net.marginals, case, samples=10_000)) / 10_000
    yield Row("likelihood weighting in ALARM", ours, "sample", "pyAgrum", theirs / drawn)


def _reading(path):
    def peer():
        return agrum().loadBN(str(path))

    net, peer_net = BayesNet.read(path), peer()
    for name, table in net.tables.items():
        axes = [name, *reversed(net.parents[name])]
        np.testing.assert_allclose(table, peer_net.cpt(name).reorganize(axes).toarray(), atol=1e-6)
    ours = best_time(lambda: BayesNet.read(path))
    return Row(f"read {path.name}", ours, "file", "pyAgrum", best_time(peer))


def files():
    for name in ("asia", "alarm", "hepar2", "pigs"):
        yield _reading(DATA / "bif" / f"{name}.bif")
    net, peer_net = network("pigs"), agrum_network("pigs")
    with tempfile.TemporaryDirectory() as folder:
        for path in (Path(folder) / "pigs.bif", Path(folder) / "pigs.bifxml"):
            theirs = best_time(lambda p=path: agrum().saveBN(peer_net, str(p)))
            ours = best_time(lambda p=path: net.write(p))
            note = "ours waits for the disk, and writes every digit"
            yield Row(f"write {path.name}", ours, "file", "pyAgrum", theirs, note=note)
        yield _reading(path)


def large():
    for name, rows, missing in (("alarm", 10_000, 0.2), ("alarm", 10**6, 0), ("pigs", 10_000, 0)):
        true = network(name)
        table = shuffled_sample(true, rows, 0, missing)
        seconds, net = once(lambda t=table: learn_structure(t))
        job = f"default search, {name}, {rows:,} rows, {missing:.0%} missing"
        distance = compare_graphs(net.arcs, true.arcs).distance
        yield Row(job, seconds, "search", note=f"CPDAG distance {distance}; the target is 60 s")


def hidden_and_trees():
    table = shuffled_sample(network("alarm"), 10_000, 0)
    for option in ("hidden", "trees"):
        search = partial(learn_structure, **{option: True})
        search(network("asia").sample(1000, 0))
        yield Row(
            f"search with {option}=True, alarm, 10,000 rows",
            once(partial(search, table))[0],
            "search",
        )


BENCHMARKS = [
    hill_climbing,
    default_search,
    complete_data,
    em,
    single_questions,
    inference,
    sampling,
    files,
    large,
    hidden_and_trees,
]
