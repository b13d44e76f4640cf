subdir('fixtures')
subdir('unit')
