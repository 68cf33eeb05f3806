# Commands that must print the same in the host's GDB, in the frame of `values`. `C` and `C++` start language sections.
info args
info locals
frame
# Variables, one at a time
p tiny
p yes
p half
p pointer
p global
p row
p function
p null
p fixed
p indirect
p text
p raw
p opaque
p handle
p place
p shadowed
p calls
p counter
p table
p greeting
p twice
p &twice
p *function
p GREEN
p (int)BLUE
# Parts
p *place
p place->y
p place.x
p (*place).y
p *pointer@3
p pointer[2]
p pointer[-1]
p *row
p row[1][2]
p **indirect
p *grid
p grid[1]
p &grid
p &grid[1]
p &grid[1][1]
p &table[1]
p &counter
p &word
p &word[1]
p *first.next
p first.next->corner[1].y
p first.next->name
p first.tag
p last.letter
p bits.middle
p bits.wide
p overlay.number
p mass.weight
p vector[2]
p *text
p text[4]
p *text@5
p text + 7
p *table@2
p *handle
p {long} opaque
p {1, 2, 3}
p "text"
p sizeof "text"
# Arithmetic
p 1 + 2 * 3 - 4 / 3 % 2
p (1 + 2) * 3
p -7 / 2
p -7 % 3
p 1 << 4 >> 1 | 3 & 6 ^ 1
p ~item
p -positive
p !item
p +tiny
p byte + byte
p small * small
p positive + 500000000
p positive > -1
p big / 7
p huge + 2
p huge >> 60
p big >> 4
p item < 4 && item >= 3
p no || item != 3
p no && 1 / 0
p item == 3 ? tenth : 0
p third * 3
p third + tenth
p scale / 2
p 7 / 2.0
p 1 / 3.0f
p 1e10
p 1e100
p 0.00001
p 123456789012345678.0
p -scale
p 1.0 / 0
p undefined == undefined
p half * 2
p vector * 2
p vector + vector
p 0x7fffffff + 1u
p 0xffffffff
p 4294967296
p 017 + 0b101
p 'a'
p '\n'
p '\\'
p '\101' + 1
p color == BLUE
p color + 1
p (1, 2)
p pointer + 1
p &grid[1][2] - &grid[0][0]
p pointer == &grid[1][0]
p pointer > *row
p !null
p null == 0
# Casts and sizes
p (char)97
p (unsigned char)-1
p (short)70000
p (unsigned long)-1
p (int)-2.9
p (float)1 / 3
p (double)third
p (enum Color)5
p (enum Flags)3
p *(long *)opaque
p *(float *)&overlay
p *(struct Point *)pointer
p *(int (*)[2])pointer
p (int[2])point
p (char *)text
p (Handle)pointer
p *(Mass *)&tenth
p (long)(int *)16
p (int *)16 + 1
p sizeof(int)
p sizeof(struct Node)
p sizeof(Mass)
p sizeof grid
p sizeof(grid[0])
p sizeof(*null)
p sizeof(long *)
p sizeof(tiny + tiny)
p sizeof(1 / 0)
whatis grid
whatis &grid
whatis fixed
whatis function
whatis greeting
whatis first.corner
whatis mass
whatis Mass
whatis Handle
whatis vector
whatis twice
whatis tiny + 1
whatis positive + big
whatis third * 2
whatis third * 2.0
whatis item < 1
whatis pointer - pointer
whatis 4294967296
whatis 1u
whatis (const char **)0
ptype point
ptype place
ptype points
ptype bits
ptype overlay
ptype Mass
ptype handle
ptype twice
ptype &first.next->corner
# Formats
p/x item
p/x tiny
p/x big
p/x point
p/x grid
p/x word
p/x bits
p/x scale
p/x color
p/x null
p/x yes
p/d byte
p/d word
p/d grade
p/u tiny
p/u small
p/o 8
p/o 0
p/t 10
p/t tiny
p/z small
p/z item
p/c 65
p/c 321
p/c byte
p/c grid[0]
p/c scale
p/f item
p/f third
p/f small
p/f big
p/f grid
p/a global
p/a 16
# History
p point
p $.y
p 5
p $$
p $$2
p $1
p $999
p $unset
p $count = 5
p $count++ + 1
p $count
p $copy = point
p $copy.x
p $1 = 2
# Assignment
p item = 8
p item += 2
p item++
p --item
p item <<= 2
p tiny = 300
p small = 2.9
p third = 2
p half = 0.1
p yes = 0
p color = GREEN
p point.y = item
p *pointer = 77
p grid
p grid[0] = {7, 8, 9}
p point = *place
p bits.middle = -3
p bits.low++
p bits
p vector[1] = 9
p vector
p word = "new"
p pointer++
p *pointer
p pointer = &point.y
p *pointer
p pointer = 0
p global = (int *)&table[1]
p counter *= 2
# Errors
p missing
p point.z
p item.x
p item->x
p *scale
p *opaque
p *null
p null[2]
p first.next->next->corner
p &5
p 5 = 3
p item / 0
p item % 0
p scale % 2
p pointer * 2
p item[1]
p (struct Absent *)0
p 1 +
p (1
p 1 2
p 1)
p grid[1
p 12abc
p 99999999999999999999
p "open
p 1 ` 2
p 1@2
p item@0
p tiny@entry
p int
C
ptype struct Node
ptype color
ptype enum Flags
C++
p alias
p other
p &alias
p alias + 1
p other.x
p/x alias
p sizeof(other)
p alias = 12
p point.x
p mode
p space::Mode::Slow
p (space::Mode)1
p space::ratio
p ::counter
p box
p square.sides
p square.Shape::sides
p square.corners
p derived->id
p *(Shape *)derived
p (Shape)square
p bare
p empty
p true && item
p (bool)2
p *(Point *)place
whatis box
whatis alias
continue
frame
info args
p side
p sides + id
p this->side
p origin.y
p copy
whatis this
continue
info args
info locals
continue
p TILE
p WIDTH
p MODE
p ::TILE
p limit
p ::limit
p gain
p sizeof(TILE)
