import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge

import tabwise as tw
from tabwise.study.distillation.augmentation import augment, stack
from tabwise.study.distillation.distill import soft_labels
from tabwise.table import Encoded, Schema
from tests.study.blending.samples import TASKS, answers, booster, kind, network, table, target
from tests.study.tiny import reviews

X, y = table(300)
X_new, y_new = table(500, seed=1)
R = "regression"


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("make", [booster, network])
def test_the_student_repeats_its_teacher_on_new_rows(task, make, tmp_path):
    teacher = kind("Blend", task)([booster(task), network(task)]).fit(X, target(y, task))
    result = tw.distill(teacher, X, make(task), n_augmented=1_000)
    result.student.save(tmp_path / "m.tw")
    wanted, found = answers(teacher, X_new), answers(tw.load(tmp_path / "m.tw"), X_new)
    assert np.mean(np.square(wanted - found).mean(axis=0) / wanted.var(axis=0)) < 0.1
    if "agreement" in result.fidelity:
        agreement = np.mean(wanted.argmax(axis=1) == found.argmax(axis=1))
        assert agreement > 0.85
        # It is reported on 30 held-out rows, so this is three standard errors.
        assert result.fidelity["agreement"] == pytest.approx(agreement, abs=0.15)
    else:
        assert next(iter(result.fidelity.values())) > 0.85


@pytest.mark.parametrize("student", ["boost", "mlp"])
def test_a_named_student_learns_probabilities_and_not_labels(student):
    teacher = booster("binary", n_estimators=2, additive_start=False).fit(X, y > 0)
    assert teacher.predict_proba(X).max() < 0.8  # Far from sure of any row.
    result = tw.distill(teacher, X, student, n_augmented=200)
    assert np.abs(result.student.predict_proba(X_new) - teacher.predict_proba(X_new)).mean() < 0.05
    assert result.student.classes_.tolist() == [False, True]
    assert 0 <= result.fidelity["divergence"] < 0.02


def test_augmented_rows_bring_the_student_closer():
    teacher = network(R, max_epochs=20).fit(X, y)
    student = booster(R, n_estimators=60)
    results = (tw.distill(teacher, X[:60], student, n_augmented=n) for n in (0, 2_000))
    without, helped = (1 - r.student.score(X_new, teacher.predict(X_new)) for r in results)
    assert helped < 0.6 * without


def test_errors_against_the_teacher_do_not_become_intervals():
    student = tw.distill(booster(R).fit(X, y), X, booster(R), n_augmented=100).student
    with pytest.raises(ValueError, match="calibrate"):
        student.predict_interval(X_new)


def test_the_speed_up_is_the_teachers_time_over_the_students(monkeypatch):
    teacher, now, predict = booster(R).fit(X, y), [0], tw.BoostRegressor.predict

    def timed(model, rows):
        now[0] += 12 if model is teacher else 3
        return predict(model, rows)

    monkeypatch.setattr(tw.BoostRegressor, "predict", timed)
    monkeypatch.setattr("time.perf_counter", lambda: now[0])
    assert str(tw.distill(teacher, X, booster(R), n_augmented=0)).endswith("Speed-up: 4.")


def test_the_student_takes_over_the_threshold_and_the_training_summary(tmp_path):
    teacher = tw.AutoClassifier(use_networks=False, threshold=0.1, n_jobs=1).fit(X[:90], y[:90] > 0)
    result = tw.distill(teacher, X[:100], tw.BlendClassifier(booster("binary")), n_augmented=500)
    result.student.save(tmp_path / "m.tw")
    student = tw.load(tmp_path / "m.tw")
    assert_array_equal(student.predict(X_new), student.predict_proba(X_new)[:, 1] >= 0.1)
    assert student.check(X_new)["shift"].sort().equals(teacher.check(X_new)["shift"].sort())


def test_new_rows_have_whole_texts():
    rows = Encoded(*Schema.learn(reviews(100)[0]))
    made = augment(rows, 200, np.random.default_rng(0))
    real, new = ({tuple(bag) for bag in each.table.bags[1].toarray()} for each in (rows, made))
    assert len(new) > 50
    assert new <= real
    assert stack(rows, made).table.bags[1].shape[0] == 300


def test_a_sparse_table():
    matrix = sparse.random_array((300, 20), density=0.3, rng=0).tocsc()
    teacher = booster(R).fit(matrix, matrix[:, [0]].toarray()[:, 0])
    assert tw.distill(teacher, matrix, booster(R)).fidelity["r2"] > 0.9
    made = augment(Encoded(*Schema.learn(matrix)), 500, np.random.default_rng(0)).table.matrix
    assert np.isin(made.data, matrix.data).all()
    assert made.nnz / 500 == pytest.approx(matrix.nnz / 300, rel=0.1)


@given(st.integers(0, 999), st.integers(1, 40))
def test_new_cells_hold_values_that_their_columns_have(seed, n_rows):
    frame = table(n_rows, seed)[0].assign(extreme=np.resize([np.inf, -np.inf, 1e308], n_rows))
    rows = Encoded(*Schema.learn(frame))
    made = augment(rows, 50, np.random.default_rng(seed)).table
    for real, new in zip(rows.table.columns, made.columns, strict=True):
        assert (len(new), new.dtype) == (50, real.dtype)
        assert_array_equal(np.unique(np.r_[real, new]), np.unique(real))


def test_new_rows_are_new_and_stay_near_the_real_ones():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 1_000)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    made = np.column_stack(augment(Encoded(*Schema.learn(circle)), 2_000, rng).table.columns)
    assert len(set(map(tuple, made)) - set(map(tuple, circle))) > 1_000
    assert np.mean(np.abs(np.hypot(*made.T) - 1) < 0.02) > 0.85


@pytest.mark.parametrize("n_classes", [2, 30])
def test_soft_labels_are_right_on_average(n_classes):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.full(n_classes, 0.1))
    rows, codes, weights = soft_labels(np.tile(shares, (20_000, 1)), rng)
    assert_allclose(np.bincount(codes, weights) / 20_000, shares, atol=3e-4)
    assert len(rows) < 20_000 * 15


def test_bad_arguments():
    teacher = booster(R).fit(X, y)
    for arguments, message in [
        ((Ridge(), X), "teacher must be"),
        ((booster(R), X), "not fitted"),
        ((teacher, X, "forest"), "student must be"),
        ((teacher, X, booster("binary")), "tabwise regressor"),
        ((teacher, X, booster(R, categorical_features=["count"])), "categorical_features"),
        ((teacher, X[:5]), "at least 20"),
        ((teacher, X.drop(columns="size")), "size"),
    ]:
        with pytest.raises(ValueError, match=message):
            tw.distill(*arguments)
    with pytest.raises(ValueError, match="n_augmented"):
        tw.distill(teacher, X, n_augmented=0.5)
