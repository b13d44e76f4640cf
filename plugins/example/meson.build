bundled += {'example': {'sources': files('example.c')}}
