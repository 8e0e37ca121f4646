//! Tests of the protobuf layer.
