// RCCL's collectives between two GPUs. Under MPICH's `mpirun`, each process has one of them, and the argument names a
// new file through which they meet.
#include "check.h"

#include <rccl/rccl.h>
#include <unistd.h>

#include <string>

#define RCCL(call) EXPECT((call) == ncclSuccess)

constexpr int RANKS = 2, N = 10'000;

struct Rank {
  int number;
  ncclComm_t communicator;
  int *in, *out;
};

int input(int rank, int index) { return index * (rank + 2) + rank; }

ncclUniqueId shared_id(int rank, std::string path) {
  ncclUniqueId id;
  if (rank == 0) {
    RCCL(ncclGetUniqueId(&id));
    FILE *draft = fopen((path + ".new").c_str(), "w");
    EXPECT(fwrite(&id, sizeof id, 1, draft) == 1 && fclose(draft) == 0);
    EXPECT(rename((path + ".new").c_str(), path.c_str()) == 0);
  }
  while (access(path.c_str(), R_OK) != 0) usleep(10'000);
  EXPECT(fread(&id, sizeof id, 1, fopen(path.c_str(), "r")) == 1);
  return id;
}

// Runs `collective` on each rank, and compares the first `count` results with `expected(rank, index)`.
void expect(std::vector<Rank> &ranks, int count, auto collective, auto expected) {
  RCCL(ncclGroupStart());
  for (Rank &rank : ranks) {
    HIP(hipSetDevice(rank.number));
    RCCL(collective(rank));
  }
  RCCL(ncclGroupEnd());
  for (Rank &rank : ranks) {
    HIP(hipSetDevice(rank.number));
    std::vector<int> result = fetch(rank.out, count);
    for (int i = 0; i < count; i++) EXPECT(result[i] == expected(rank.number, i));
  }
}

int main(int, char **arguments) {
  std::vector<Rank> ranks;
  if (const char *text = getenv("PMI_RANK")) {
    Rank &rank = ranks.emplace_back(atoi(text));
    HIP(hipSetDevice(rank.number));
    RCCL(ncclCommInitRank(&rank.communicator, RANKS, shared_id(rank.number, arguments[1]), rank.number));
  } else {
    ncclComm_t communicators[RANKS];
    RCCL(ncclCommInitAll(communicators, RANKS, nullptr));
    for (int number = 0; number < RANKS; number++) ranks.push_back({number, communicators[number]});
  }
  for (Rank &rank : ranks) {
    std::vector<int> values(RANKS * N);
    for (int i = 0; i < RANKS * N; i++) values[i] = input(rank.number, i);
    HIP(hipSetDevice(rank.number));
    rank.in = upload(values), rank.out = allocate<int>(RANKS * N);
  }

  auto sum = [](int i) { return input(0, i) + input(1, i); };
  expect(ranks, N, [](Rank &r) { return ncclAllReduce(r.in, r.out, N, ncclInt, ncclSum, r.communicator, 0); },
         [&](int, int i) { return sum(i); });
  expect(ranks, N, [](Rank &r) { return ncclBroadcast(r.in, r.out, N, ncclInt, 1, r.communicator, 0); },
         [](int, int i) { return input(1, i); });
  expect(ranks, RANKS * N, [](Rank &r) { return ncclAllGather(r.in, r.out, N, ncclInt, r.communicator, 0); },
         [](int, int i) { return input(i / N, i % N); });
  expect(ranks, N, [](Rank &r) { return ncclReduceScatter(r.in, r.out, N, ncclInt, ncclSum, r.communicator, 0); },
         [&](int rank, int i) { return sum(rank * N + i); });
  expect(ranks, RANKS * N, [](Rank &r) { return ncclAllToAll(r.in, r.out, N, ncclInt, r.communicator, 0); },
         [](int rank, int i) { return input(i / N, rank * N + i % N); });
  for (Rank &rank : ranks) RCCL(ncclCommDestroy(rank.communicator));
  if (ranks[0].number == 0) puts("ok");
}
