"""The PyTorch device behind `oarlock.torch.register` and `oarlock races`."""
