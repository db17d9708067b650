package rpc

import (
	"fmt"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	maxGRPCNesting = 32
	// maxGRPCMessages bounds memory: an empty message is two bytes on the wire, and a hundred once decoded.
	maxGRPCMessages = 64 << 10
	// smallReply is a size that is too small for that to matter, and that real replies keep within.
	smallReply = 8 << 10
)

// decodingLarge lets one large reply be decoded at a time, as a probe has dozens of calls under way.
var decodingLarge sync.Mutex

// boundedCodec is gRPC's protobuf codec, with limits on what a reply decodes to.
type boundedCodec struct{}

func (boundedCodec) Name() string { return "proto" }

func (boundedCodec) Marshal(v any) ([]byte, error) { return proto.Marshal(v.(proto.Message)) }

func (boundedCodec) Unmarshal(data []byte, v any) error {
	reply := v.(proto.Message)
	if len(data) > smallReply {
		decodingLarge.Lock()
		defer decodingLarge.Unlock()
		if countMessages(data, reply.ProtoReflect().Descriptor(), maxGRPCNesting) > maxGRPCMessages {
			return fmt.Errorf("it has more than %d messages", maxGRPCMessages)
		}
	}
	return proto.UnmarshalOptions{DiscardUnknown: true, RecursionLimit: maxGRPCNesting}.Unmarshal(data, reply)
}

// countMessages counts the messages in one of a type, and stops where decoding would fail.
func countMessages(data []byte, of protoreflect.MessageDescriptor, depth int) int {
	count := 1
	for len(data) > 0 && depth > 0 && count <= maxGRPCMessages {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			break
		}
		if field := of.Fields().ByNumber(number); kind == protowire.BytesType && field != nil && field.Message() != nil {
			_, _, tag := protowire.ConsumeTag(data)
			inner, _ := protowire.ConsumeBytes(data[tag:])
			count += countMessages(inner, field.Message(), depth-1)
		}
		data = data[size:]
	}
	return count
}
