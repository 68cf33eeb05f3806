unsigned long last;

void empty(void) {}
void access(unsigned long address, unsigned size, unsigned site, unsigned scc) { last = address + size + site + scc; }
void state(unsigned long pc, unsigned long exec, unsigned long vcc, unsigned sgpr, unsigned vgpr, unsigned constant) {
    last = pc + exec + vcc + sgpr + vgpr + constant;
}
unsigned replace(unsigned result, unsigned source) { return result ^ source; }
