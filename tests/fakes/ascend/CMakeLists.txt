fake_objects(ascend aclnn.cpp devices.cpp faults.cpp graphs.cpp hccl.cpp memory.cpp streams.cpp)

set(runtime aclInit aclFinalize* aclGet* aclmdl* aclrt* aclsys*)
set(after_8_1 aclFinalizeReference aclrtDeviceGetStreamPriorityRange aclrtDeviceGetUuid
  aclrtDeviceGetPCIBusId
  aclrtFreeWithDevSync aclrtGetDeviceInfo aclrtLaunchHostFunc aclrtMemSetAccess aclsysGetVersionStr
  aclrtGetLogicDevIdByUserDevId aclrtGetStreamAttribute aclrtGetThreadLastTaskId
  aclrtGetUserDevIdByLogicDevId aclrtMemGetAccess aclrtSetStreamAttribute aclrtStreamGetId
  aclmdlRICaptureThreadExchangeMode aclrtHostRegisterV2 aclrtMemcpyBatch aclrtMemcpyBatchAsync)
set(after_7_0 ${after_8_1} aclGetDeviceCapability aclmdlRICaptureBegin aclmdlRICaptureEnd
  aclmdlRICaptureGetInfo aclmdlRIDestroy aclmdlRIExecuteAsync
  aclrtCreateEventExWithFlag aclrtGetLastError
  aclrtHostRegister aclrtHostUnregister aclrtMemGetAllocationGranularity aclrtPeekAtLastError
  aclrtPointerGetAttributes aclrtResetDeviceForce aclrtSynchronizeDeviceWithTimeout
  aclrtSynchronizeEventWithTimeout aclsysGetCANNVersion)
set(descriptors aclCreate* aclDestroy* aclSet*)
set(groups HcclGroupStart HcclGroupEnd)

# CANN 9 has the products in a library of their own, and the groups in another.
fake_library(ascend libascendcl.so ascend 900 EXPORTS ${runtime} ALSO_AS libacl_rt.so)
fake_library(ascend libnnopbase.so ascend 900 EXPORTS ${descriptors})
fake_library(ascend libopapi.so ascend 900 EXPORTS aclnnInit*)
fake_library(ascend libopapi_nn.so ascend 900 EXPORTS aclnn* ALSO_AS libopapi_math.so)
fake_library(ascend libhccl.so ascend 900 EXPORTS Hccl* WITHOUT ${groups})
fake_library(ascend libhcomm.so ascend 900 EXPORTS ${groups})

fake_library(ascend85 libascendcl.so ascend 850 EXPORTS ${runtime} ALSO_AS libacl_rt.so)
fake_library(ascend8 libascendcl.so ascend 810 EXPORTS ${runtime} WITHOUT ${after_8_1})
fake_library(ascend7 libascendcl.so ascend 700 EXPORTS ${runtime} WITHOUT ${after_7_0})
foreach(release "ascend85;850" "ascend8;810" "ascend7;700")
  list(GET release 0 folder)
  list(GET release 1 generation)
  fake_library(${folder} libnnopbase.so ascend ${generation} EXPORTS ${descriptors})
  fake_library(${folder} libhccl.so ascend ${generation} EXPORTS Hccl* WITHOUT ${groups})
endforeach()
fake_library(ascend85 libopapi.so ascend 850 EXPORTS aclnn*)
fake_library(ascend8 libopapi.so ascend 810 EXPORTS aclnn*)
fake_library(ascend7 libopapi.so ascend 700 EXPORTS aclnn*
  WITHOUT aclnnBaddbmm aclnnBaddbmmGetWorkspaceSize aclnnInplaceBaddbmm
    aclnnInplaceBaddbmmGetWorkspaceSize)

fake_library(hccl_old libhccl.so ascend 700 EXPORTS Hccl*
  WITHOUT ${groups} HcclAlltoAll HcclBatchSendRecv HcclGetCommAsyncError HcclRecv HcclSend)
