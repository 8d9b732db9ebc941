"""Whole programs give the CPU's numbers."""

import numpy as np
import pytest
from support import assert_as_on_cpu, assert_same, on, paddle

import oarlock

nn, F, optimizers = paddle.nn, paddle.nn.functional, paddle.optimizer


def convolutions():
    layers = nn.Conv2D(1, 4, 3), nn.BatchNorm2D(4), nn.ReLU(), nn.MaxPool2D(2), nn.Dropout(0.2)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(36, 3)), paddle.randn([6, 1, 8, 8])


class Text(nn.Layer):
    def __init__(self, sparse):
        super().__init__()
        self.words = nn.Embedding(3, 8, sparse=sparse)
        self.recurrent = nn.LSTM(8, 8, direction="bidirect")
        self.encoder = nn.TransformerEncoderLayer(16, 2, 16)

    def forward(self, words):
        states, _ = self.recurrent(self.words(words) + self.words(words.flip(1)))
        return self.encoder(states)[:, -1, ::2] @ self.words.weight.T


def text(sparse=False):
    return Text(sparse), paddle.randint(0, 3, [6, 5])


def train(model, inputs, optimizer, steps=3):
    labels, losses = paddle.randint(0, 3, [6]), []
    for _ in range(steps):
        for half in slice(0, 3), slice(3, 6):
            losses.append(F.cross_entropy(model(inputs[half]), labels[half]))
            losses[-1].backward()
        optimizer.step()
        optimizer.clear_grad()
    return losses, list(model.state_dict().values())


@pytest.mark.parametrize("network", [convolutions, text])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"weight_decay": 0.01}),
        ("Momentum", {"use_nesterov": True, "grad_clip": nn.ClipGradByValue(0.1)}),
        ("Momentum", {"use_multi_tensor": True, "grad_clip": nn.ClipGradByNorm(0.5)}),
        ("AdamW", {"grad_clip": nn.ClipGradByGlobalNorm(0.5)}),
        ("Adam", {"use_multi_tensor": True}),
    ],
)
def test_training_gives_the_cpus_losses_and_weights(network, name, options):
    def program():
        model, inputs = network()
        optimizer = getattr(optimizers, name)(0.05, parameters=model.parameters(), **options)
        result = train(model, inputs, optimizer)
        assert {p.place.is_custom_place() for p in model.parameters()} == {on_device()}
        return result

    assert_as_on_cpu(program)


def on_device():
    return paddle.get_device() != "cpu"


@pytest.mark.parametrize("name", ["SGD", "Adam"])
def test_a_sparse_embedding_accumulates_its_gradient(name):
    def program():
        words = nn.Embedding(9, 3, sparse=on_device())
        optimizer = getattr(optimizers, name)(0.1, parameters=words.parameters())
        for first in range(3):
            for _ in range(2):
                words(paddle.to_tensor([first, 5, 5])).square().sum().backward()
            optimizer.step()
            optimizer.clear_grad(set_to_zero=False)
        return words.weight

    assert_as_on_cpu(program, tolerance=1e-5)


def test_lazy_adam_on_a_sparse_embedding_is_refused():
    words = nn.Embedding(9, 3, sparse=True)
    words(paddle.to_tensor([1])).sum().backward()
    with pytest.raises(oarlock.UnsupportedError, match="lazy_mode=False"):
        optimizers.Adam(parameters=words.parameters(), lazy_mode=True).step()


def test_adamws_ratio_scales_the_whole_step():
    def program(rate, options):
        model, inputs = convolutions()
        return train(
            model, inputs, optimizers.AdamW(rate, parameters=model.parameters(), **options)
        )

    scaled = on("oarlock", program, 0.125, {"lr_ratio": lambda _: 0.25})
    assert_same(scaled, on("cpu", program, 0.03125, {}))


@pytest.mark.parametrize("level", ["O1", "O2"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_mixed_precision_follows_float32(level, dtype):
    def program(mixed):
        model, inputs = convolutions()
        optimizer = optimizers.Momentum(0.02, parameters=model.parameters())
        if mixed:
            model, optimizer = paddle.amp.decorate(model, optimizer, level, dtype)
        model[4].eval()
        scaler = paddle.amp.GradScaler(mixed, 128)
        labels, losses = paddle.randint(0, 3, [6]), []
        for _ in range(4):
            with paddle.amp.auto_cast(mixed, level=level, dtype=dtype):
                scores = model(inputs)
                assert (scores @ scores.T).dtype == getattr(paddle, dtype if mixed else "float32")
            losses.append(F.cross_entropy(scores.astype("float32"), labels))
            scaler.scale(losses[-1]).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.clear_grad()
        return losses

    assert_same(on("oarlock", program, True), on("cpu", program, False), 0.03)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", ["SGD", "Momentum", "Adam", "AdamW"])
def test_master_weights_keep_steps_too_small_for_the_parameter(name, dtype):
    def program(dtype):
        weight = paddle.create_parameter([1], dtype, default_initializer=nn.initializer.Constant(1))
        optimizer = getattr(optimizers, name)(1e-4, parameters=[weight], multi_precision=True)
        for _ in range(100):
            weight.sum().backward()
            optimizer.step()
            optimizer.clear_grad()
        return weight.astype("float32")

    assert_same(on("oarlock", program, dtype), on("cpu", program, "float32"), 0.002)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_master_gradients_add_up_in_float32(dtype):
    model = nn.Linear(1, 1)
    optimizer = optimizers.AdamW(parameters=model.parameters())
    model, _ = paddle.amp.decorate(model, optimizer, "O2", dtype, master_grad=True)
    for x in 4096.0, 1.0, 1.0:
        with paddle.amp.auto_cast(level="O2", dtype=dtype):
            loss = model(paddle.full([1, 1], x)).sum()
        loss.backward()
    assert (model.weight.grad.dtype, model.weight.grad.item()) == (paddle.float32, 4098)


def test_an_overflow_skips_the_step():
    model = nn.Linear(2, 2)
    before, scaler = model.weight.numpy(), paddle.amp.GradScaler(True, 2.0**20, 2, 0.5, 9, 2)
    with paddle.amp.auto_cast():
        loss = model(paddle.ones([1, 2])).sum()
    scaler.scale(loss).backward()
    scaler.step(optimizers.AdamW(parameters=model.parameters()))
    scaler.update()
    assert (model.weight.numpy() == before).all()
    assert scaler.state_dict()["decr_count"] == 1


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_causal_attention_needs_no_fused_kernel(dtype):
    def program(dtype):
        x = paddle.randn([1, 32, 2, 8])
        x.stop_gradient = False
        y = F.scaled_dot_product_attention(*[x.astype(dtype)] * 3, is_causal=True)
        y.sum().backward()
        return y.astype("float32"), x.grad

    assert_same(on("oarlock", program, dtype), on("cpu", program, "float32"), 0.02)


def test_training_resumes_from_a_checkpoint():
    def program():
        for resuming in False, True:
            with paddle.utils.unique_name.guard():
                model, inputs = convolutions()
                optimizer = optimizers.AdamW(0.05, parameters=model.parameters())
                if resuming:
                    model.set_state_dict(paddle.load("model.pdparams"))
                    optimizer.set_state_dict(paddle.load("model.pdopt"))
                result = train(model, inputs, optimizer)
            paddle.save(model.state_dict(), "model.pdparams")
            paddle.save(optimizer.state_dict(), "model.pdopt")
        return result

    assert_as_on_cpu(program)


@pytest.mark.parametrize("full_graph", [True, False])
@pytest.mark.parametrize("network", [convolutions, text])
def test_to_static_trains(network, full_graph):
    def program():
        model, inputs = network()
        for layer in model.sublayers():  # a graph may draw its masks in any order
            if isinstance(layer, (nn.Dropout, nn.MultiHeadAttention)):
                layer.p = layer.dropout = 0
        model = paddle.jit.to_static(model, full_graph=full_graph)
        assert model(inputs[:3]).place.is_custom_place() == on_device()
        return train(model, inputs, optimizers.SGD(0.05, model.parameters()))

    assert_as_on_cpu(program, tolerance=1e-5)


def halve_until_small(x):
    while x.sum() > 1:
        x = x / 2 if x[0] > 0.5 else x / 3
    return x, paddle.zeros(paddle.shape(x))


def test_to_static_branches_on_the_devices_values():
    function = paddle.jit.to_static(halve_until_small, full_graph=True)
    assert_as_on_cpu(lambda: function(paddle.full([3], 4.0)))


def test_a_saved_graph_loads_and_predicts():
    model, inputs = convolutions()
    model.eval()
    expected = [model(inputs).numpy()]
    paddle.jit.save(model, "net", [paddle.static.InputSpec([None, 1, 8, 8])])
    assert_same([paddle.jit.load("net")(inputs).numpy()], expected, 1e-5)
    settings = paddle.inference.Config("net.json", "net.pdiparams")
    on_cpu = paddle.inference.create_predictor(paddle.inference.Config(settings))
    settings.enable_custom_device("oarlock", 0)
    view = inputs.transpose([0, 1, 3, 2]).clone().transpose([0, 1, 3, 2])
    for predictor in on_cpu, paddle.inference.create_predictor(settings):
        for fed in inputs, view:
            assert_same([predictor.run([fed])[0].numpy()], expected, 1e-5)
        with pytest.raises(oarlock.UnsupportedError, match="copy_from_cpu"):
            predictor.get_input_handle(predictor.get_input_names()[0]).share_external_data(inputs)


def test_a_static_program_trains():
    def program():
        paddle.enable_static()
        try:
            main, start = paddle.static.Program(), paddle.static.Program()
            with paddle.static.program_guard(main, start):
                loss = nn.Linear(4, 2)(paddle.static.data("x", [3, 4])).square().mean()
                optimizers.Adam(0.1).minimize(loss)
            executor = paddle.static.Executor(paddle.get_device())
            executor.run(start)
            feed = {"x": np.random.rand(3, 4).astype("float32")}
            return [executor.run(main, feed, [loss]) for _ in range(3)]
        finally:
            paddle.disable_static()

    assert_as_on_cpu(program)


def test_a_seed_and_a_saved_state_repeat_the_cpus_numbers():
    def draw():
        return paddle.rand([3]), paddle.randperm(5), F.dropout(paddle.ones([9]))

    def program():
        state, first = paddle.get_rng_state(), draw()
        paddle.set_rng_state(state)
        assert draw()[0].tolist() == first[0].tolist() != draw()[0].tolist()
        return first

    assert_as_on_cpu(program)


def test_recomputing_draws_the_same_mask():
    from paddle.distributed.fleet.utils import recompute

    x = paddle.ones([64])
    x.stop_gradient = False
    y = recompute(F.dropout, x)
    y.sum().backward()
    assert x.grad.tolist() == y.tolist()


def test_hooks_layers_of_python_and_second_derivatives_work():
    class Cube(paddle.autograd.PyLayer):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x**3, x + 1

        @staticmethod
        def backward(context, first, second):
            return first * 3 * context.saved_tensor()[0] ** 2 + second

    def program():
        x = paddle.rand([2, 3])
        x.stop_gradient = False
        x.register_hook(lambda gradient: gradient * 2)
        (slope,) = paddle.grad(x.T.tanh().sum(), x, create_graph=True)
        (slope.square().sum() + Cube.apply(x)[0].sum()).backward()
        return x.grad

    assert_as_on_cpu(program)


def test_a_sparse_tensors_gradient_accumulates():
    def program():
        x = paddle.sparse.sparse_coo_tensor([[0, 1], [1, 0]], [2.0, 3]).detach()
        x.stop_gradient = False
        for _ in range(2):
            paddle.sparse.square(x).to_dense().sum().backward()
        return x.grad.to_dense()

    assert_as_on_cpu(program)


def test_least_squares_and_eigenvalues_work():
    def program():
        x = paddle.rand([3, 3])
        x.stop_gradient = False
        values, _ = paddle.linalg.eig(x)
        values.abs().sum().backward()
        assert x.grad.place.is_custom_place() == values.place.is_custom_place() == on_device()
        return x.grad, paddle.linalg.lstsq(x.detach(), paddle.rand([3, 1]))[0]

    assert_as_on_cpu(program)


class Pictures(paddle.io.Dataset):
    def __len__(self):
        return 12

    def __getitem__(self, index):
        picture = paddle.linspace(0, index, 64).reshape([1, 8, 8])
        return picture, np.array([index % 3])


@pytest.mark.parametrize("workers", [0, 2])
def test_a_model_fits_from_a_data_loader(workers):
    def program():
        model = paddle.Model(convolutions()[0])
        model.prepare(optimizers.SGD(0.1, model.parameters()), nn.CrossEntropyLoss())
        model.fit(Pictures(), batch_size=4, epochs=2, verbose=0, num_workers=workers)
        return model.parameters()

    assert_as_on_cpu(program)
