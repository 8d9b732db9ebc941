"""Compares the losses of training on the CPU and on "cuda": `training.py MODEL [FOLDER]`."""

import copy
import sys

import torch
import torch.nn.functional as F
from torch import nn


def convolutions():
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 8, 3, groups=2), nn.BatchNorm2d(8), nn.AdaptiveAvgPool2d(1)),
        *(nn.Flatten(), nn.Dropout(0.2), nn.Linear(8, 4)),
    )
    labels = torch.arange(8) % 4
    return (
        model,
        torch.randn(8, 3, 16, 16),
        lambda net, x: F.cross_entropy(net(x), labels.to(x.device)),
    )


def recurrent(kind):
    def loss(net, x):
        packed = nn.utils.rnn.pack_padded_sequence(x, [7, 5, 2])
        return net(x)[0].square().mean() + net(packed)[0].data.mean()

    return getattr(nn, kind)(5, 6, num_layers=2, bidirectional=True), torch.randn(7, 3, 5), loss


def gpt2(folder=None):
    from transformers import GPT2Config, GPT2LMHeadModel

    if folder is None:
        small = {"n_layer": 2, "n_head": 2, "n_embd": 32, "vocab_size": 100}
        model = GPT2LMHeadModel(GPT2Config(**small, bos_token_id=0, eos_token_id=0))
    else:
        model = GPT2LMHeadModel.from_pretrained(folder)
    return model.train(), torch.randint(100, (2, 16)), lambda net, x: net(x, labels=x).loss


def train(model, batch, loss_of, device):
    model = copy.deepcopy(model).to(device)
    optimizer, losses = torch.optim.AdamW(model.parameters(), 1e-4), []
    torch.manual_seed(1)
    for _ in range(4):
        optimizer.zero_grad()
        loss = loss_of(model, batch.to(device, non_blocking=True))
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return torch.tensor(losses), [buffer.cpu() for buffer in model.buffers()]


if __name__ == "__main__":
    torch.manual_seed(0)
    task = globals()[sys.argv[1]](*sys.argv[2:])
    expected, found = train(*task, "cpu"), train(*task, "cuda")
    print(expected[0], found[0])
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
