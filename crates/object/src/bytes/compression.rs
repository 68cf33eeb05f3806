//! The compressions of whole files, such as the gzip around a tar archive.

use std::io::{self, BufRead, Read};

use liblzma::stream::{Action, CONCATENATED, MtStreamBuilder, Status, Stream};

use crate::limits::MAX_DECODER_MEMORY;

/// xz decodes blocks in parallel as long as they fit in this much memory together. With its default settings, a block
/// takes a little under the share of one thread.
const XZ_MEMORY_PER_THREAD: u64 = 40 << 20;
const MAX_XZ_MEMORY: u64 = 160 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compression {
    Gzip,
    Bzip2,
    Xz,
    /// The format that came before xz.
    Lzma,
    Lzip,
    Zstd,
}

impl Compression {
    /// A reader of all that `input` decompresses to. Parallel compressors write several streams in a row.
    pub fn decoder(self, input: impl BufRead + 'static) -> io::Result<Box<dyn Read>> {
        let with_stream = |input, stream| Box::new(liblzma::bufread::XzDecoder::new_stream(input, stream));
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
            Self::Xz => Box::new(ParallelXzDecoder { input, stream: None }),
            Self::Lzma => with_stream(input, Stream::new_lzma_decoder(MAX_DECODER_MEMORY)?),
            Self::Lzip => with_stream(input, Stream::new_lzip_decoder(MAX_DECODER_MEMORY, CONCATENATED)?),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(input)?;
                decoder.window_log_max(MAX_DECODER_MEMORY.ilog2())?;
                Box::new(decoder)
            }
        })
    }
}

/// liblzma's own reader has no limit on the memory of its threads, and with threads it stops after the first stream.
struct ParallelXzDecoder<R> {
    input: R,
    /// `None` between streams.
    stream: Option<Stream>,
}

impl<R: BufRead> Read for ParallelXzDecoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let input = self.input.fill_buf()?;
            let stream = match (&mut self.stream, input.first()) {
                _ if buffer.is_empty() => return Ok(0),
                (Some(stream), _) => stream,
                (None, None) => return Ok(0),
                // Zeros may pad the space between streams.
                (None, Some(0)) => {
                    self.input.consume(1);
                    continue;
                }
                (stream, Some(_)) => {
                    let (mut builder, threads) = (MtStreamBuilder::new(), rayon::current_num_threads() as u32);
                    builder
                        .threads(threads)
                        .memlimit_threading(MAX_XZ_MEMORY.min(XZ_MEMORY_PER_THREAD * u64::from(threads)));
                    stream.insert(builder.memlimit_stop(MAX_DECODER_MEMORY).decoder()?)
                }
            };
            let before = (stream.total_in(), stream.total_out());
            let status = stream.process(input, buffer, if input.is_empty() { Action::Finish } else { Action::Run })?;
            let (consumed, produced) = (stream.total_in() - before.0, stream.total_out() - before.1);
            self.input.consume(consumed as usize);
            self.stream.take_if(|_| status == Status::StreamEnd);
            match status {
                _ if produced > 0 => return Ok(produced as usize),
                // This is how liblzma says that it can make no progress.
                Status::MemNeeded => return Err(io::ErrorKind::UnexpectedEof.into()),
                _ => {}
            }
        }
    }
}
