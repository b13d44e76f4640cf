foreach name : ['registry', 'host', 'store']
  executable(name, name + '.c', dependencies: [libplerion, threads])
endforeach
