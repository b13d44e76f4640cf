# `crc32c` and `codecs` are not found() where a library of theirs is missing. A plugin writes
#   get_option(NAME).require(codecs.found(), error_message: codecs_needs).allowed()
codecs_needs = 'it needs ISA-L, zlib, snappy, lz4 and zstd'
crc32c = dependency('libisal', required: false)
codecs = crc32c
codec_libraries = []
foreach library : ['zlib', 'snappy', 'liblz4', 'libzstd']
  codec_libraries += dependency(library, required: false)
  if not codec_libraries[-1].found()
    codecs = codec_libraries[-1]
  endif
endforeach

if crc32c.found()
  crc32c = declare_dependency(dependencies: crc32c, include_directories: '.')
endif

# It brings crc32c.h too.
if codecs.found()
  codecs = declare_dependency(
    dependencies: [crc32c, codec_libraries],
    link_with: static_library('codecs', 'codecs.c', dependencies: [api, codec_libraries], pic: true),
  )
endif
