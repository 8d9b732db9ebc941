extern "C" __attribute__((visibility("default"))) int* thread_local_address() {
  thread_local int value = 0;
  return &value;
}
