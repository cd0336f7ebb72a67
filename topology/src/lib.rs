//! Locality and binding, from hwloc.
