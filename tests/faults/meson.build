# It is loaded ahead of any sanitizer's runtime, so it is built without one.
disk_faults = shared_library(
  'disk_faults',
  'disk_faults.c',
  dependencies: threads,
  override_options: 'b_sanitize=none',
)
