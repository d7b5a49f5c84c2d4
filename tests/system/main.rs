//! Tests of the installed service.
