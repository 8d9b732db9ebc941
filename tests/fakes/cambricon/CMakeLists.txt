fake_objects(cambricon cncl.cpp cndrv.cpp cnnl.cpp devices.cpp graphs.cpp memory.cpp queues.cpp)

set(only_4 cnrtGetVersion cnrtInit)
fake_library(cambricon libcnrt.so cambricon 614 EXPORTS cnrt* WITHOUT ${only_4})
fake_library(cambricon60 libcnrt.so cambricon 600 EXPORTS cnrt*
  WITHOUT ${only_4} cnrtDeviceGetQueuePriorityRange cnrtGetDeviceProperties_V2
    cnrtGetDeviceProperties_V3 cnrtMemAllocAsync cnrtMemFreeAsync cnrtMemcpyAsync_V2
    cnrtMemcpyAsync_V3 cnrtNotifierCreateWithFlags cnrtNotifierElapsedTime
    cnrtMemcpy2DAsync cnrtQueueCreateWithPriority cnrtQueueGetPriority
    cnrtPlaceNotifierWithFlags cnrtQueueBeginCapture cnrtQueueEndCapture cnrtQueueGetCaptureInfo
    cnrtQueueIsCapturing cnrtTaskTopoDestroy cnrtTaskTopoInstantiate
    cnrtThreadExchangeQueueCaptureMode)
fake_library(cambricon4 libcnrt.so cambricon 410
  EXPORTS ${only_4} cnrtFree cnrtGetDeviceCount cnrtGetErrorStr cnrtMalloc cnrtMemcpy cnrtMemset)

set(driver cnDevice* cnDriver* cnGet* cnInit cnQueue*)
fake_library(cambricon libcndrv.so cambricon 614 EXPORTS ${driver} cnMem*)
fake_library(cambricon60 libcndrv.so cambricon 600 EXPORTS ${driver})

fake_library(cambricon libcnnl.so.2 cambricon 614 EXPORTS cnnl* ALSO_AS libcnnl.so
  WITHOUT cnnlBatchMatMulBCast_v2 cnnlGetBatchMatMulAlgoHeuristic cnnlGetBatchMatMulHeuristicResult
    cnnlMatMulAlgoCreate cnnlMatMulAlgoDestroy cnnlMatMulDescCreate cnnlMatMulDescDestroy)
fake_library(cambricon60 libcnnl.so.1 cambricon 600 EXPORTS cnnl* ALSO_AS libcnnl.so
  WITHOUT cnnlBatchMatMulEx cnnlCreateMatMulAlgo cnnlCreateMatMulDescriptor cnnlDestroyMatMulAlgo
    cnnlDestroyMatMulDescriptor cnnlGetBatchMatMulExAlgoHeuristic
    cnnlGetBatchMatMulExHeuristicResult cnnlSetTensorDescriptorEx_v2 cnnlSetTensorDescriptor_v2)
fake_library(cambricon libmluops.so.1 cambricon 614 EXPORTS mluOp* ALSO_AS libmluops.so)
fake_library(cambricon60 libmluops.so.1 cambricon 600 EXPORTS mluOp* ALSO_AS libmluops.so)

set(groups cnclGroupEnd cnclGroupStart)
fake_library(cambricon libcncl.so.1 cambricon 614 EXPORTS cncl* ALSO_AS libcncl.so)
fake_library(cambricon60 libcncl.so.1 cambricon 600 EXPORTS cncl* WITHOUT ${groups} ALSO_AS libcncl.so)
fake_library(cncl_old libcncl.so.1 cambricon 410 EXPORTS cncl* ALSO_AS libcncl.so
  WITHOUT ${groups} cnclAbortComm cnclAlltoAll cnclGetCommAsyncError cnclRecv cnclSend)
