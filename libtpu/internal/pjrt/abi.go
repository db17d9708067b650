package pjrt

// This file mirrors the parts of pjrt_c_api.h that are used. The layout test
// reads it, and checks every struct, slot and constant against the header. It
// finds the C name by ignoring case, underscores and the prefix PJRT_, so
// nothing else belongs here.

import "structs"

// A handle points to an object that only the plugin can look into.
type handle uintptr

// A slot is a function's place in the table that follows api.
type slot struct {
	index uintptr
	name  string
}

const (
	namedValueKString    = 0
	namedValueKInt64     = 1
	namedValueKInt64List = 2
	namedValueKFloat     = 3
	namedValueKBool      = 4

	bufferTypeS32  = 4
	bufferTypeU32  = 8
	bufferTypeBF16 = 13

	hostBufferSemanticsKImmutableUntilTransferCompletes = 1
)

// header starts every struct. It lets each side tell which fields the other knows.
type header struct {
	_              structs.HostLayout
	structSize     uintptr
	extensionStart uintptr
}

type apiVersion struct {
	_ structs.HostLayout
	header
	majorVersion int32
	minorVersion int32
}

type api struct {
	_ structs.HostLayout
	header
	pjrtAPIVersion apiVersion
}

type namedValue struct {
	_ structs.HostLayout
	header
	name      *byte
	nameSize  uintptr
	typ       int32  `c:"type"`
	value     uint64 `c:"int64_value"` // a union of a number and a pointer
	valueSize uintptr
}

type errorDestroyArgs struct {
	_ structs.HostLayout
	header
	error handle
}

func (*errorDestroyArgs) slot() slot { return slot{0, "PJRT_Error_Destroy"} }

type errorMessageArgs struct {
	_ structs.HostLayout
	header
	error       handle
	message     *byte
	messageSize uintptr
}

func (*errorMessageArgs) slot() slot { return slot{1, "PJRT_Error_Message"} }

type pluginInitializeArgs struct {
	_ structs.HostLayout
	header
}

func (*pluginInitializeArgs) slot() slot { return slot{3, "PJRT_Plugin_Initialize"} }

type pluginAttributesArgs struct {
	_ structs.HostLayout
	header
	attributes    *namedValue
	numAttributes uintptr
}

func (*pluginAttributesArgs) slot() slot { return slot{4, "PJRT_Plugin_Attributes"} }

type eventDestroyArgs struct {
	_ structs.HostLayout
	header
	event handle
}

func (*eventDestroyArgs) slot() slot { return slot{5, "PJRT_Event_Destroy"} }

type eventAwaitArgs struct {
	_ structs.HostLayout
	header
	event handle
}

func (*eventAwaitArgs) slot() slot { return slot{8, "PJRT_Event_Await"} }

type clientCreateArgs struct {
	_ structs.HostLayout
	header
	createOptions    *namedValue
	numOptions       uintptr
	kvGetCallback    uintptr
	kvGetUserArg     uintptr
	kvPutCallback    uintptr
	kvPutUserArg     uintptr
	client           handle
	kvTryGetCallback uintptr
	kvTryGetUserArg  uintptr
}

func (*clientCreateArgs) slot() slot { return slot{10, "PJRT_Client_Create"} }

type clientDestroyArgs struct {
	_ structs.HostLayout
	header
	client handle
}

func (*clientDestroyArgs) slot() slot { return slot{11, "PJRT_Client_Destroy"} }

type clientPlatformNameArgs struct {
	_ structs.HostLayout
	header
	client           handle
	platformName     *byte
	platformNameSize uintptr
}

func (*clientPlatformNameArgs) slot() slot { return slot{12, "PJRT_Client_PlatformName"} }

type clientPlatformVersionArgs struct {
	_ structs.HostLayout
	header
	client              handle
	platformVersion     *byte
	platformVersionSize uintptr
}

func (*clientPlatformVersionArgs) slot() slot { return slot{14, "PJRT_Client_PlatformVersion"} }

type clientAddressableDevicesArgs struct {
	_ structs.HostLayout
	header
	client                handle
	addressableDevices    *handle
	numAddressableDevices uintptr
}

func (*clientAddressableDevicesArgs) slot() slot { return slot{16, "PJRT_Client_AddressableDevices"} }

type program struct {
	_ structs.HostLayout
	header
	code       *byte
	codeSize   uintptr
	format     *byte
	formatSize uintptr
}

type clientCompileArgs struct {
	_ structs.HostLayout
	header
	client             handle
	program            *program
	compileOptions     *byte
	compileOptionsSize uintptr
	executable         handle
}

func (*clientCompileArgs) slot() slot { return slot{20, "PJRT_Client_Compile"} }

type clientBufferFromHostBufferArgs struct {
	_ structs.HostLayout
	header
	client              handle
	data                *byte
	typ                 int32 `c:"type"`
	dims                *int64
	numDims             uintptr
	byteStrides         *int64
	numByteStrides      uintptr
	hostBufferSemantics int32
	device              handle
	memory              handle
	deviceLayout        uintptr
	doneWithHostBuffer  handle
	buffer              handle
}

func (*clientBufferFromHostBufferArgs) slot() slot {
	return slot{22, "PJRT_Client_BufferFromHostBuffer"}
}

type deviceDescriptionIDArgs struct {
	_ structs.HostLayout
	header
	deviceDescription handle
	id                int32
}

func (*deviceDescriptionIDArgs) slot() slot { return slot{23, "PJRT_DeviceDescription_Id"} }

type deviceDescriptionProcessIndexArgs struct {
	_ structs.HostLayout
	header
	deviceDescription handle
	processIndex      int32
}

func (*deviceDescriptionProcessIndexArgs) slot() slot {
	return slot{24, "PJRT_DeviceDescription_ProcessIndex"}
}

type deviceDescriptionAttributesArgs struct {
	_ structs.HostLayout
	header
	deviceDescription handle
	numAttributes     uintptr
	attributes        *namedValue
}

func (*deviceDescriptionAttributesArgs) slot() slot {
	return slot{25, "PJRT_DeviceDescription_Attributes"}
}

type deviceDescriptionKindArgs struct {
	_ structs.HostLayout
	header
	deviceDescription handle
	deviceKind        *byte
	deviceKindSize    uintptr
}

func (*deviceDescriptionKindArgs) slot() slot { return slot{26, "PJRT_DeviceDescription_Kind"} }

type deviceGetDescriptionArgs struct {
	_ structs.HostLayout
	header
	device            handle
	deviceDescription handle
}

func (*deviceGetDescriptionArgs) slot() slot { return slot{29, "PJRT_Device_GetDescription"} }

type deviceLocalHardwareIDArgs struct {
	_ structs.HostLayout
	header
	device          handle
	localHardwareID int32
}

func (*deviceLocalHardwareIDArgs) slot() slot { return slot{31, "PJRT_Device_LocalHardwareId"} }

type deviceMemoryStatsArgs struct {
	_ structs.HostLayout
	header
	device                     handle
	bytesInUse                 int64
	peakBytesInUse             int64
	peakBytesInUseIsSet        bool
	numAllocs                  int64
	numAllocsIsSet             bool
	largestAllocSize           int64
	largestAllocSizeIsSet      bool
	bytesLimit                 int64
	bytesLimitIsSet            bool
	bytesReserved              int64
	bytesReservedIsSet         bool
	peakBytesReserved          int64
	peakBytesReservedIsSet     bool
	bytesReservableLimit       int64
	bytesReservableLimitIsSet  bool
	largestFreeBlockBytes      int64
	largestFreeBlockBytesIsSet bool
	poolBytes                  int64
	poolBytesIsSet             bool
	peakPoolBytes              int64
	peakPoolBytesIsSet         bool
}

func (*deviceMemoryStatsArgs) slot() slot { return slot{34, "PJRT_Device_MemoryStats"} }

type loadedExecutableDestroyArgs struct {
	_ structs.HostLayout
	header
	executable handle
}

func (*loadedExecutableDestroyArgs) slot() slot { return slot{50, "PJRT_LoadedExecutable_Destroy"} }

type loadedExecutableAddressableDevicesArgs struct {
	_ structs.HostLayout
	header
	executable            handle
	addressableDevices    *handle
	numAddressableDevices uintptr
}

func (*loadedExecutableAddressableDevicesArgs) slot() slot {
	return slot{52, "PJRT_LoadedExecutable_AddressableDevices"}
}

type executeOptions struct {
	_ structs.HostLayout
	header
	sendCallbacks               uintptr
	recvCallbacks               uintptr
	numSendOps                  uintptr
	numRecvOps                  uintptr
	launchID                    int32
	nonDonatableInputIndices    *int64
	numNonDonatableInputIndices uintptr
	context                     handle
	callLocation                *byte
	numTasks                    uintptr
	taskIDs                     *int32
	incarnationIDs              *int64
	multiSliceConfig            handle
}

type loadedExecutableExecuteArgs struct {
	_ structs.HostLayout
	header
	executable           handle
	options              *executeOptions
	argumentLists        **handle
	numDevices           uintptr
	numArgs              uintptr
	outputLists          **handle
	deviceCompleteEvents *handle
	executeDevice        handle
}

func (*loadedExecutableExecuteArgs) slot() slot { return slot{55, "PJRT_LoadedExecutable_Execute"} }

type bufferDestroyArgs struct {
	_ structs.HostLayout
	header
	buffer handle
}

func (*bufferDestroyArgs) slot() slot { return slot{58, "PJRT_Buffer_Destroy"} }

type bufferToHostBufferArgs struct {
	_ structs.HostLayout
	header
	src        handle
	hostLayout uintptr
	dst        *byte
	dstSize    uintptr
	event      handle
}

func (*bufferToHostBufferArgs) slot() slot { return slot{70, "PJRT_Buffer_ToHostBuffer"} }

type topologyDescriptionCreateArgs struct {
	_ structs.HostLayout
	header
	topologyName     *byte
	topologyNameSize uintptr
	createOptions    *namedValue
	numOptions       uintptr
	topology         handle
}

func (*topologyDescriptionCreateArgs) slot() slot { return slot{82, "PJRT_TopologyDescription_Create"} }

type topologyDescriptionDestroyArgs struct {
	_ structs.HostLayout
	header
	topology handle
}

func (*topologyDescriptionDestroyArgs) slot() slot {
	return slot{83, "PJRT_TopologyDescription_Destroy"}
}

type topologyDescriptionPlatformNameArgs struct {
	_ structs.HostLayout
	header
	topology         handle
	platformName     *byte
	platformNameSize uintptr
}

func (*topologyDescriptionPlatformNameArgs) slot() slot {
	return slot{84, "PJRT_TopologyDescription_PlatformName"}
}

type topologyDescriptionPlatformVersionArgs struct {
	_ structs.HostLayout
	header
	topology            handle
	platformVersion     *byte
	platformVersionSize uintptr
}

func (*topologyDescriptionPlatformVersionArgs) slot() slot {
	return slot{85, "PJRT_TopologyDescription_PlatformVersion"}
}

type topologyDescriptionGetDeviceDescriptionsArgs struct {
	_ structs.HostLayout
	header
	topology        handle
	descriptions    *handle
	numDescriptions uintptr
}

func (*topologyDescriptionGetDeviceDescriptionsArgs) slot() slot {
	return slot{86, "PJRT_TopologyDescription_GetDeviceDescriptions"}
}
