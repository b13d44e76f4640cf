subdir('faults')
subdir('fixtures')
subdir('unit')
