"""Correct programs, as people write them for CUDA: `oarlock races idioms.py NAME`."""

import copy
import io
import json
import os
import pickle
import re
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.cuda import Event, Stream, current_stream
from torch.testing import assert_close


def names_of_devices():
    assert torch.device(1) == torch.device("cuda:1")
    assert torch.cuda.is_available() and torch.cuda.device_count() == 2
    first, second = torch.device("cuda:0"), torch.device("cuda", 1)
    for name, device in (("cuda", first), ("cuda:1", second), (second, second), (1, second)):
        for x in (torch.zeros(2, device=name), torch.ones(2).to(name), torch.ones(2).cuda(name)):
            assert x.is_cuda and x.device == device and x.get_device() == device.index
            assert x.to(name) is x and x.cuda(name) is x and torch.as_tensor(x, device=name) is x
            assert torch.rand_like(x).device == x.new_ones(1).device == device
    x = torch.tensor([1.0, 2.0], device="cuda")
    assert repr(x) == "tensor([1., 2.], device='cuda:0')" and not x.cpu().is_cuda
    assert x.type() == "torch.cuda.FloatTensor" and x.type(torch.cuda.FloatTensor) is x
    assert torch.ones(1).type(torch.cuda.LongTensor).is_cuda and torch.cuda.FloatTensor(3).is_cuda
    assert torch.ones(1).to(x).is_cuda and torch.ones(1).type_as(x).is_cuda
    assert isinstance(x, torch.cuda.FloatTensor)
    for make in (torch.arange, torch.eye, torch.randperm, torch.hann_window):
        assert make(3, device="cuda").is_cuda
    assert torch.tril_indices(2, 2, device="cuda").tolist() == [[0, 1, 1], [0, 0, 1]]
    with torch.cuda.device(1):
        assert torch.ones(1, device="cuda").device == second and (x + 1).device == first
    torch.cuda.set_device("cuda:1")
    assert torch.cuda.current_device() == 1 and x.cuda().device == second
    assert "oarlock" in torch.cuda.get_device_name(0) and torch.cuda.is_bf16_supported()
    one, other = map(torch.cuda.get_device_properties, (first, second))
    assert one.total_memory > 0 and str(one.uuid) != str(other.uuid) and len(one.uuid.bytes) == 16
    stub = Path(torch.__file__).with_name("_C").joinpath("__init__.pyi").read_text()
    fields = re.findall(
        r"^    (\w+):", stub.split("class _CudaDeviceProperties")[1].split("\n\n")[0], re.M
    )
    assert fields and [name for name in fields if not hasattr(one, name)] == []


def default_devices():
    with torch.device("cuda"):
        assert nn.Linear(2, 2).weight.is_cuda and torch.as_tensor([1]).is_cuda
    torch.set_default_device("cuda:1")
    assert torch.randn(2).device == torch.tensor(1).device == torch.get_default_device()
    torch.set_default_device(None)
    torch.set_default_tensor_type(torch.cuda.FloatTensor)
    assert torch.Tensor(2, 3).is_cuda and torch.Tensor([1]).is_cuda and torch.ones(1).is_cuda
    assert nn.Linear(2, 2).weight.is_cuda and copy.deepcopy(torch.Tensor([1])).item() == 1
    torch.set_default_tensor_type(torch.FloatTensor)
    assert not torch.Tensor(2).is_cuda
    lazy = nn.LazyLinear(2).cuda()
    assert lazy(torch.ones(1, 3, device="cuda")).is_cuda


def modules_keep_their_parameters():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    weight = model[1].weight = model[0].weight
    for device in ("cuda", "cuda:1", "cpu"):
        model.to(device)
        assert model[0].weight is model[1].weight is weight and weight.is_cuda == (device != "cpu")
        model(torch.ones(2, device=device)).sum().backward()


def mistakes_raise_as_under_cuda():
    x = torch.ones(2, 2, device="cuda")
    for mistake, words in (
        (lambda: x + torch.ones(2), "same device"),
        (lambda: x @ x.to("cuda:1"), "same device"),
        (lambda: F.conv1d(x[None], torch.ones(1, 2, 1)), "same"),
        (lambda: torch.ones(1, device="cuda:2"), "invalid device ordinal"),
        (lambda: torch.cuda.set_device(5), "invalid device ordinal"),
        (lambda: x[torch.tensor([7], device="cuda")], "out of bounds"),
        (lambda: x[x[0].long(), x[0].long() * 2], "out of bounds"),
        (lambda: x[x[0].long(), x.new_zeros(3).long()], "shape mismatch"),
        (lambda: x[x.new_ones(3).bool()], "shape of the mask"),
        (lambda: x.gather(0, x.long() * 2), "out of bounds"),
        (lambda: x.scatter_(0, x, 1), "Expected dtype"),
        (lambda: x.take(x.long() * 4), "out of range"),
        (lambda: x.numpy(), "cuda:0 device .* Tensor.cpu"),
        (lambda: torch.rand(1, device="cuda", generator=torch.Generator()), "generator"),
        (lambda: torch.empty(1 << 40, device="cuda"), "CUDA out of memory"),
    ):
        with pytest.raises((RuntimeError, IndexError, TypeError), match=words):
            mistake()
    freed = x.clone()
    freed.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="storage"):
        freed.sum()
    assert x.sum().item() == 4


def what_needs_a_gpu_says_so():
    import triton

    @triton.jit
    def kernel(pointer):
        pass

    x = torch.ones(2, device="cuda")
    for attempt, words in (
        (lambda: kernel[(1,)](x), "Triton kernel cannot work"),
        (torch.cuda.CUDAGraph, "CUDA graph cannot work"),
        (lambda: torch.cuda.make_graphed_callables(abs, (x,)), "CUDA graph cannot work"),
        (lambda: torch.cuda.ExternalStream(1), "stream cannot work"),
        (torch.cuda.current_blas_handle, "cannot work"),
        (x.to_sparse, "only dense"),
        (lambda: torch.sparse_coo_tensor([[0]], [1.0], device="cuda"), "only dense"),
        (lambda: torch.eye(2).to_sparse().cuda(), "only dense"),
        (lambda: torch._masked_scale(x, x.byte(), 2), "CPU kernels"),
    ):
        with pytest.raises(NotImplementedError, match=words):
            attempt()


def compiled_models_run_eagerly():
    model, x = nn.Linear(2, 2).cuda(), torch.ones(1, 2, device="cuda")
    assert torch.equal(torch.compile(model, mode="max-autotune", fullgraph=True)(x), model(x))
    assert torch.compile(lambda value: value + 1)(x).tolist() == [[2, 2]]


def streams_and_events():
    side, start, end = Stream(priority=-1), Event(enable_timing=True), Event(enable_timing=True)
    assert side.query() and Event().query() and side.device == torch.device("cuda:0")
    assert current_stream() == torch.cuda.default_stream() != side and side.priority == -1
    assert start.device is None and side.record_event().device == side.device
    assert isinstance(side, torch.Stream) and len({side, current_stream(), current_stream()}) == 2
    with side:
        assert current_stream() == side
        start.record()
        torch.cuda._sleep(1000)
        x = torch.ones(200, 200, device="cuda") @ torch.ones(200, 200, device="cuda")
        end.record()
    while not end.query():
        pass
    assert start.elapsed_time(end) > 0 and side.query() and x[0, 0] == 200
    with torch.cuda.stream(Stream("cuda:1")):
        assert torch.cuda.current_device() == 1
    assert torch.cuda.current_device() == 0 and current_stream(1).cuda_stream == 0


def the_accelerator_api():
    device = torch.accelerator.current_accelerator()
    side, event = torch.Stream(device), torch.Event(device)
    with side:
        x = torch.ones(3, device=device)
        event.record(side)
    torch.accelerator.current_stream().wait_event(event)
    assert x.device.type == device.type == "cuda" and x.sum() == 3
    torch.accelerator.synchronize(x.device)
    assert torch.get_device_module(device) is torch.cuda and torch.accelerator.memory_allocated()


def calls_that_wait():
    side = Stream()
    mask = torch.tensor([True, False], device="cuda")
    for wait in (
        lambda x: x.sum().item(),
        lambda x: x.cpu(),
        lambda x: x.nonzero(),
        lambda x: mask[mask],
        lambda x: mask[[0]],
        lambda x: x.unique(),
        lambda x: bool(x[0]),
        lambda x: torch.equal(x, x),
        lambda x: torch.linalg.lstsq(x.diag(), x.diag()),
        lambda x: torch.cholesky_inverse(x.diag()),
        lambda x: torch.segment_reduce(x + 0, "sum", lengths=x.long()),
        lambda x: x.clone().index_put_((x.long(),), torch.tensor(2.0)),
        lambda x: x.clone().index_put_((mask,), x.sum()),
        lambda x: torch.ones(1).cuda(),
        lambda x: torch.empty(2).copy_(x, non_blocking=True),
        lambda x: side.record_event().synchronize(),
        lambda x: torch.cuda.synchronize(),
    ):
        with torch.cuda.stream(side):
            x = torch.ones(2, device="cuda")
            wait(x)
        x.add_(1)
        torch.cuda.synchronize()


def host_memory_that_is_free_to_touch():
    pageable = torch.ones(4)
    x = pageable.to("cuda", non_blocking=True)
    pageable.zero_()
    for _ in range(3):  # PyTorch's allocator for pinned memory waits for copies
        x += torch.ones(4).pin_memory().cuda(non_blocking=True)
    host = torch.zeros(2, 4, pin_memory=True)
    host[0].copy_(x, non_blocking=True)
    host[1].fill_(7)
    views = host[0].view(2, 2).T, host.shape, host.is_pinned(), torch.empty_like(host), host.cpu()
    array = host.numpy()
    assert array[1].sum() == 28 and np.shape(array[0].reshape(2, 2)) == (2, 2) and views
    back = host[0].cuda(non_blocking=True)
    torch.cuda.synchronize()
    assert back.tolist() == array[0].tolist() == [4] * 4
    array += 1
    assert repr(array[0]) == repr(np.full(4, 5, "float32")) and json.dumps(array.tolist())
    assert np.concatenate([array, array]).shape == pickle.loads(pickle.dumps(array)).shape[1:] * 2
    host.cuda(non_blocking=True)
    assert host.sum() == 52  # both only read


def arrays_made_before_the_wait():
    host = torch.zeros(2, 4, pin_memory=True)
    host[0].copy_(torch.ones(4, device="cuda"), non_blocking=True)
    assert host.numpy()[1].sum() == np.asarray(host)[1].sum() == 0
    arrays = [np.asarray(host), np.asarray(host.numpy()), host.numpy()[0], host.numpy().T]
    arrays += [np.array(host.numpy(), copy=False, ndmin=3), np.require(host.numpy(), None, "E")]
    torch.cuda.synchronize()
    assert [array.sum() for array in arrays] == [4] * 6
    assert type(np.array(host.numpy())) is type(np.asarray(host, "int8")) is np.ndarray
    assert pickle.loads(pickle.dumps(np.array))(object=[1]).tolist() == [1]


def frees_that_need_no_record_stream():
    side = Stream()

    def lend(size):
        x = torch.ones(size, device="cuda")
        side.wait_stream(current_stream())
        with torch.cuda.stream(side):
            x.sum()

    lend(10)
    later = torch.empty(10, device="cuda")
    current_stream().wait_stream(side)
    later.zero_()
    lend(1 << 20)
    torch.ones(10, device="cuda")  # small blocks have a pool of their own
    with torch.cuda.stream(Stream()):
        torch.ones(1 << 20, device="cuda")  # and so has each stream
    torch.cuda.empty_cache()
    torch.ones(1 << 20, device="cuda")


def disjoint_parts():
    x, streams = torch.zeros(4, 6, 8).cuda(), [Stream(), Stream()]
    for halves in (
        x.chunk(2, 1),
        x.chunk(2, 2),
        (x[..., ::2], x[..., 1::2]),
        x.mT[:, 1:3].unbind(1),
    ):
        for stream, half in zip(streams, halves, strict=True):
            with torch.cuda.stream(stream):
                half.add_(1)
        torch.cuda.synchronize()
    assert x.sum() == 3 * x.numel() + 48


def disjoint_indices():
    x, indices = torch.zeros(4, 4).cuda(), torch.tensor([[0, 2], [3, 1]]).cuda()
    for table in (x, x.T):
        for index in indices:
            with torch.cuda.stream(Stream()):
                table.index_fill_(0, index, 1)
                table[index] += F.embedding(index, table)
                table.index_add_(0, index, table.index_select(0, index))
        torch.cuda.synchronize()
    assert x.unique().tolist() == [4]


def arguments_that_kernels_leave_alone():
    x, bias, side = torch.ones(3, 3).cuda(), torch.ones(3, 3).cuda(), Stream()
    norm = nn.BatchNorm1d(3).cuda()
    loss = norm(x).sum()
    side.wait_stream(current_stream())
    with torch.cuda.stream(side), torch.no_grad():
        bias[0, 1:].zero_()
        norm(x)
    loss.backward()
    assert torch.addmm(bias, x, x, beta=0).sum() == 27 and bias.trace() == 3


def kernels_that_only_cuda_has():
    def upsample(x):
        return F.interpolate(x[0], scale_factor=2, mode="bilinear", antialias=True)

    for dtype in (torch.half, torch.bfloat16):
        for operator in (nn.AvgPool3d(2), upsample):
            wide = torch.randn(1, 1, 4, 4, 4).to(dtype).float().requires_grad_()
            narrow = wide.detach().to("cuda", dtype).requires_grad_()
            for x in (wide, narrow):
                operator(x).sum().backward()
            assert_close(operator(narrow).cpu(), operator(wide).to(dtype))
            assert_close(narrow.grad.cpu(), wide.grad.to(dtype))
    x = torch.randn(4, 4, device="cuda").half()
    assert_close(x.clone().round_(decimals=1), x.float().round(decimals=1).half())
    assert_close(torch.fft.irfft(torch.fft.rfft(x)), x, atol=0.01, rtol=0)
    assert_close(torch.mm(x, x, out_dtype=torch.float), x.float() @ x.float())
    found = torch.addmm(x, x, x, torch.float, beta=2, out=torch.empty(4, 4, device="cuda"))
    assert_close(found, 2 * x.float() + x.float() @ x.float())
    with pytest.raises(RuntimeError, match="Half"):
        torch.linalg.qr(x)


def memory_that_is_pinned_in_place():
    runtime, host = torch.cuda.cudart(), torch.zeros(2, 1024)
    for part in (host, host[0], host[1]):
        torch.cuda.check_error(runtime.cudaHostRegister(part.data_ptr(), part.nbytes, 0))
        with pytest.raises(torch.cuda.CudaError, match="already registered"):
            torch.cuda.check_error(runtime.cudaHostRegister(part.data_ptr() + 4, 4, 0))
        assert part is not host or host.is_pinned()
        for target in (part, host):
            target.copy_(target.cuda(non_blocking=True) + 1, non_blocking=True)
        torch.cuda.synchronize()
        assert [runtime.cudaHostUnregister(part.data_ptr()) for _ in range(2)] == [0, 713]
    assert host.unique().tolist() == [5] and not host.is_pinned()


def indices_into_a_huge_tensor():
    x, side = torch.empty((1 << 31) + 8, dtype=torch.uint8, device="cuda"), Stream()
    ends = torch.tensor([[1, len(x) - 1], [2, len(x) - 2]]).cuda()
    with torch.cuda.stream(side):
        x[ends[0]] = 1
    x.scatter_(0, ends[1], 2)
    current_stream().wait_stream(side)
    assert x.take(ends).tolist() == [[1, 1], [2, 2]]


def outputs_and_storages_that_change_size():
    x, out = torch.arange(4.0, device="cuda"), torch.empty(0, device="cuda")
    assert torch.cat([x, x], out=out).tolist() == x.tolist() * 2
    assert torch.masked_select(x, x > 1, out=out.resize_(0)).tolist() == [2, 3]
    storage = x.resize_(100).untyped_storage()
    saved = storage.cpu()
    storage.resize_(0)
    storage.resize_(saved.size())
    storage.copy_(saved)
    assert out.set_(storage, 1, (2,)).tolist() == [1, 2]


def offloaded_activations_and_double_backward():
    model, x = nn.Sequential(nn.Linear(4, 4), nn.Tanh()).cuda(), torch.randn(2, 4, device="cuda")

    def penalty_gradients():
        (slope,) = torch.autograd.grad(model(x.requires_grad_()).sum(), x, create_graph=True)
        return torch.autograd.grad(slope.norm(), list(model.parameters()))

    expected = penalty_gradients()
    with torch.autograd.graph.save_on_cpu(pin_memory=True):
        assert_close(penalty_gradients(), expected)


def custom_operators_in_python():
    @torch.library.custom_op("mine::bump", mutates_args=["x"], device_types="cuda")
    def bump(x: torch.Tensor) -> None:
        assert x.is_cuda
        x += torch.ones(1, device="cuda")

    library = torch.library.Library("mine", "FRAGMENT")
    library.define("twice.of(Tensor x) -> Tensor")
    library.impl("twice.of", lambda x: x * 2, "CUDA")
    bump(x := torch.ones(1, device="cuda"))
    assert torch.ops.mine.twice(x).item() == 4


def a_mask_is_free_once_it_has_been_counted():
    x, side = torch.ones(4).cuda(), Stream()
    for use in (x.masked_select, x.__getitem__, lambda mask: x.index_put_((mask,), x + 1)):
        mask = x > 0
        side.wait_stream(current_stream())
        with torch.cuda.stream(side):
            use(mask)
        mask.zero_()
        torch.cuda.synchronize()


def two_devices():
    x = torch.arange(4.0, device="cuda:0", requires_grad=True)
    ((x * 2).to("cuda:1", non_blocking=True) * 3).sum().backward()
    assert x.grad.tolist() == [6] * 4
    model, batch = nn.Linear(3, 2).cuda(), torch.randn(6, 3)
    out = nn.DataParallel(model)(batch)
    out.sum().backward()
    assert_close(out, model(batch.cuda()))
    assert_close(model.weight.grad.cpu(), batch.sum(0).expand(2, 3))


def threads():
    results = {}

    def work(number):
        with torch.cuda.stream(Stream() if number % 2 else None):
            x = torch.full((50,), float(number), device="cuda", requires_grad=True)
            for _ in range(50):
                (x * x).sum().backward()
            results[number] = x.grad[0].item()

    all_threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in all_threads:
        thread.start()
    for thread in all_threads:
        thread.join()
    assert results == {number: 100 * number for number in range(4)}


def autograd_across_streams():
    class Doubled(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x * 2

        @staticmethod
        def backward(context, gradient):
            assert current_stream() == side
            return gradient * torch.full((), 2.0, device="cuda")

    side, x = Stream(), torch.ones(3, device="cuda", requires_grad=True)
    for _ in range(3):
        side.wait_stream(current_stream())
        with torch.cuda.stream(side):
            y = Doubled.apply(x)
        current_stream().wait_stream(side)
        (y + x).sum().backward()
    assert x.grad.tolist() == [9] * 3


def random_numbers():
    def draw():
        return F.dropout(torch.rand(50, device="cuda")).tolist()

    torch.manual_seed(1)
    first, on_cpu = draw(), torch.rand(3)
    torch.cuda.manual_seed(1)
    state = torch.cuda.get_rng_state()
    assert draw() == first != draw() and torch.cuda.initial_seed() == 1
    torch.cuda.set_rng_state(state)
    with torch.random.fork_rng():
        draw()
    assert draw() == first
    torch.manual_seed(1)
    assert torch.equal(torch.rand(3), on_cpu)
    own = [torch.Generator(device="cuda").manual_seed(3) for _ in range(2)]
    assert torch.equal(*(torch.randn(4, device="cuda", generator=one) for one in own))
    assert own[0].device.type == "cuda" and isinstance(torch.default_generator, torch.Generator)
    assert torch.equal(copy.deepcopy(own[0]).get_state(), own[0].get_state())


def saving_and_loading():
    model = nn.Linear(2, 2).cuda()
    for options in ({}, {"_use_new_zipfile_serialization": False}):
        torch.save(model.state_dict(), file := io.BytesIO(), **options)
        assert b"cuda:0" in file.getvalue()
        for location in (None, "cpu", "cuda:1", torch.device("cuda:1"), {"cuda:0": "cuda:1"}):
            weight = torch.load(io.BytesIO(file.getvalue()), location, weights_only=not options)[
                "weight"
            ]
            assert str(weight.device) == {"None": "cuda:0", "cpu": "cpu"}.get(
                str(location), "cuda:1"
            )
            assert weight.tolist() == model.weight.tolist()
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert twin.weight.is_cuda and torch.equal(twin.weight, model.weight)
    assert torch.equal(torch.from_dlpack(model.weight.detach()), model.weight)


def mixed_precision():
    model = nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.Linear(8, 2)).cuda()
    x, labels = torch.randn(5, 4, device="cuda"), torch.ones(5, device="cuda").long()
    for options in ({"foreach": True}, {"fused": True}):
        optimizer = torch.optim.Adam(model.parameters(), **options)
        scaler, losses = torch.amp.GradScaler("cuda", init_scale=16), []
        for _ in range(3):
            with torch.autocast("cuda"):
                out = model(x)
                loss = F.cross_entropy(out, labels)
                assert out.dtype == torch.half and out.softmax(0).dtype == loss.dtype == torch.float
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            scaler.step(optimizer)
            scaler.update()
            losses.append(loss.item())
        assert losses[-1] < losses[0] and scaler.is_enabled()
    with torch.cuda.amp.autocast(dtype=torch.bfloat16):
        assert model(x).dtype == torch.bfloat16 and (x.cpu() @ x.cpu().T).dtype == torch.float
        assert nn.LSTM(4, 2).cuda()(x)[0].dtype == torch.bfloat16
        with torch.autocast("cuda", enabled=False):
            assert model(x).dtype == torch.float
    assert model(x).dtype == torch.float


def attention_and_checkpointing():
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.checkpoint import checkpoint

    q = torch.randn(2, 2, 4, 8)
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        found = F.scaled_dot_product_attention(*[q.cuda()] * 3, is_causal=True)
    assert_close(found.cpu(), F.scaled_dot_product_attention(q, q, q, is_causal=True))
    layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.5, batch_first=True).cuda()
    gradients = []
    for reentrant in (None, True, False):
        torch.manual_seed(0)
        x = q[0].cuda().requires_grad_()
        out = layer(x) if reentrant is None else checkpoint(layer, x, use_reentrant=reentrant)
        out[..., 0].sum().backward()
        gradients.append(x.grad)
    assert_close(gradients[1:], gradients[:1] * 2)
    with torch.inference_mode():
        padding = torch.zeros(2, 4, dtype=torch.bool, device="cuda")
        assert nn.TransformerEncoder(layer, 1).eval()(x, src_key_padding_mask=padding).is_cuda
        assert nn.GRU(8, 2).cuda()(x)[0].is_cuda


def a_loader_with_a_prefetch_stream():
    data = torch.utils.data.TensorDataset(torch.arange(64.0))
    side, total = Stream(), torch.zeros((), device="cuda")
    for workers in (0, 2, 2):
        for (host,) in torch.utils.data.DataLoader(data, 8, num_workers=workers, pin_memory=True):
            assert host.is_pinned()
            with torch.cuda.stream(side):
                batch = host.cuda(non_blocking=True)
            current_stream().wait_stream(side)
            batch.record_stream(current_stream())
            total += batch.sum()
    assert total == 3 * 2016


def a_forked_child_is_refused():
    x = torch.ones(1, device="cuda")
    if (child := os.fork()) == 0:
        try:
            x + 1
        except RuntimeError as error:
            del x
            os._exit(0 if "forked" in str(error) else 3)
        os._exit(4)
    assert os.waitpid(child, 0)[1] == 0


def memory_statistics():
    x = torch.empty(1000, device="cuda")
    torch.empty(1 << 20, device="cuda")
    assert torch.cuda.memory_allocated() == 4096 and torch.cuda.memory_allocated(1) == 0
    assert torch.cuda.memory_stats()["allocated_bytes.all.peak"] == 4096 + (4 << 20)
    torch.cuda.reset_peak_memory_stats()
    assert torch.cuda.max_memory_allocated() == 4096 <= torch.cuda.memory_reserved()
    del x
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() == 0 and torch.cuda.memory_summary()
    free, total = torch.cuda.mem_get_info()
    assert 0 < free <= total
    torch.cuda.set_per_process_memory_fraction(1e-4)
    with pytest.raises(torch.cuda.OutOfMemoryError):
        torch.empty(1 << 26, device="cuda")


def logging_about_the_gpu():
    cuda = torch.cuda
    cuda.memory._record_memory_history(max_entries=10)
    host = torch.ones(1024, device="cuda").cpu().pin_memory()
    assert cuda.host_memory_stats()["active_bytes.current"] == host.nbytes
    cuda.reset_peak_host_memory_stats()
    assert cuda.utilization() == cuda.temperature(1) == cuda.power_draw("cuda") == 0
    assert cuda.device_memory_used() > 0 and "GPU:1" in cuda.list_gpu_processes(1)
    assert cuda.cudart().cudaProfilerStart() == 0 and cuda.memory_snapshot() == []
    with tempfile.NamedTemporaryFile() as file:
        cuda.memory._dump_snapshot(file.name)
        assert pickle.load(file)["segments"] == []
    torch.backends.cuda.cufft_plan_cache.clear()
    torch.backends.cuda.cufft_plan_cache[1].max_size = 8
    assert torch.backends.cuda.cufft_plan_cache[1].max_size == 8


def settings_and_profilers():
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    torch.set_float32_matmul_precision("high")
    torch.use_deterministic_algorithms(True)
    activities = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities) as profile, torch.cuda.nvtx.range("step"):
        torch.ones(2, device="cuda").cumsum(0)
    assert "cumsum" in profile.key_averages().table()
    with torch.backends.cudnn.flags(), torch.autograd.profiler.profile(use_device="cuda"):
        torch.ones(2, device="cuda")
    with tempfile.NamedTemporaryFile() as file:
        profile.export_chrome_trace(file.name)


if __name__ == "__main__":
    import sys

    globals()[sys.argv[1]]()
