fake_objects(cuda cublas.cpp devices.cpp graphs.cpp memory.cpp modules.cpp nccl.cpp streams.cpp
  symbols.cpp)
fake_objects(cuda_stub stub.c)

set(driver cuCtx* cuDevice* cuDriver* cuEvent* cuFunc* cuGet* cuGraph* cuInit cuLaunch* cuMem*
  cuModule* cuPointer* cuStream* cuThread*)
set(after_12_8 cuCtxGetDevice_v2 cuCtxSynchronize_v2 cuMemcpyBatchAsync_v2)
set(after_12_0 ${after_12_8} cuFuncGetParamInfo cuFuncLoad cuGraphGetEdges_v2 cuMemcpyBatchAsync
  cuStreamGetCaptureInfo_v3 cuStreamGetCtx_v2 cuStreamGetDevice)
fake_library(cuda libcuda.so.1 cuda 13000 EXPORTS ${driver})
fake_library(cuda128 libcuda.so.1 cuda 12080 EXPORTS ${driver} WITHOUT ${after_12_8})
fake_library(cuda12 libcuda.so.1 cuda 12000 EXPORTS ${driver} WITHOUT ${after_12_0})
fake_library(cuda11 libcuda.so.1 cuda 11080 EXPORTS ${driver}
  WITHOUT ${after_12_0} cuGetProcAddress_v2 cuStreamGetId)
fake_library(kunlun_cuda libxpucuda.so cuda 12001 EXPORTS ${driver} WITHOUT ${after_12_0}
  ALSO_AS libcuda.so.1)
fake_library(cuda_stub libcuda.so.1 cuda_stub 13000 EXPORTS cu* ALSO_AS libcuda.so)

set(blas cublasCreate* cublasDestroy* cublasGe* cublasSet* cublas?gemm*)
fake_library(cuda libcublas.so.13 cuda 13000 EXPORTS ${blas})
fake_library(cuda libcublasLt.so.13 cuda 13000 EXPORTS cublasLt*)
fake_library(cuda libcudnn.so.9 cuda 13000 EXPORTS cudnn*)
fake_library(cuda12 libcublas.so.12 cuda 12000 EXPORTS ${blas})
fake_library(cuda12 libcublasLt.so.12 cuda 12000 EXPORTS cublasLt*)
fake_library(cuda12 libcudnn.so.9 cuda 12000 EXPORTS cudnn*)

fake_library(cuda libnccl.so.2 cuda 22809 EXPORTS nccl*)
fake_library(cuda12 libnccl.so.2 cuda 21803 EXPORTS nccl* WITHOUT ncclAlltoAll)
fake_library(nccl_old libnccl.so.2 cuda 2604 EXPORTS nccl*
  WITHOUT ncclAlltoAll ncclCommFinalize ncclCommInitRankConfig ncclGetLastError ncclRecv ncclSend)
