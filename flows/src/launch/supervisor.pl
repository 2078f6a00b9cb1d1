# Runs one program, logs what it prints, stops it when asked, and records how it ended.
#
# All of that must go on while the engine is down, and a library has no binary of its own to do it.
# A shell cannot: it drops variables such as `app.mode`, cannot restore SIGINT, and cannot mask a
# stream. Only modules of Perl's smallest installations are used.
#
# Standard input is the request that `process.rs` writes, standard output is the launch's lock, and
# standard error is the log.
#
# With arguments, the program is a child that this process had before `exec`. They are its id, the
# descriptor that its output comes from, and that of a socket. There it waits for leave to begin,
# and tells of the secrets that it learns, with a NUL after each.

use strict;
use warnings;
use Fcntl qw(O_CREAT O_TRUNC O_WRONLY);
use IO::Handle ();
use POSIX ();

my $TICK_SECONDS = 0.1;
my $READ_BYTES = 1 << 20;
# A log that passes the first size is cut down to its head and its tail.
my ($LOG_BYTES, $HEAD_BYTES, $TAIL_BYTES) = map { $_ << 20 } 32, 8, 4;
my $PR_SET_CHILD_SUBREAPER = 36;

my %request = read_request();
my ($folder, $keeps, $kept_bytes_max, $mask, $short_grace, $long_grace) =
  map { $request{$_}[0] } qw(folder keeps kept_bytes_max mask short_grace long_grace);

my @masked = @{ $request{masked} || [] };
my $masked_pattern = masked_pattern();

my ($program, $status, @streams, $stop, $was_signalled, $adopted);
my $told = '';
my $kept = '';
my $tail = '';

$0 = "musher: supervising $folder";
save('group', "$$\n");
sync($_) for map { $folder . '/..' x $_ } 1 .. 3;
# The first process ends here, so that the engine has no child to reap.
exit if !@ARGV && fork_or_die();
take_charge();
@ARGV ? adopt(@ARGV) : start();
supervise();

# Each field is a name and a value, after their lengths. A name may come many times.
sub read_request {
    binmode STDIN;
    my @fields = unpack '(N/a*)*', do { local $/; <STDIN> };
    my %fields;
    while (my ($name, $value) = splice @fields, 0, 2) {
        push @{ $fields{$name} }, $value;
    }
    # The engine died as it wrote. The next one will find no `group`, and launch afresh.
    exit 1 if !$fields{end};
    return %fields;
}

sub take_charge {
    # Orphans come here and not to `init`, so that even a daemon can be found and stopped.
    syscall(0 + $request{prctl}[0], $PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) if $request{prctl};
    $SIG{$_} = 'IGNORE' for qw(HUP INT QUIT PIPE USR1 USR2);
    $SIG{TERM} = sub { $was_signalled = 1 };
    # Having a handler is what cuts a wait short.
    $SIG{CHLD} = sub { };
}

sub adopt {
    ($program, my ($output, $socket)) = @_;
    open my $reader, '<&=', $output or die "cannot read the program's output: $!";
    push @streams, { reader => $reader, is_kept => 0, unlogged => '' };
    open $adopted, '+<&=', $socket or die "cannot talk to the program: $!";
    syswrite $adopted, "\n";
    $adopted->blocking(0);
}

sub start {
    my $input = $request{input} && feed($request{input}[0]);
    my $stdout = open_stream($keeps ne 'nothing');
    my $stderr = $keeps eq 'stdout' ? open_stream(0) : $stdout;
    $program = fork_or_die() and return;

    # The program holds the lock too, so it never seems dead merely because this process is.
    POSIX::dup2(1, 0);
    POSIX::dup2(fileno $stdout, 1);
    POSIX::dup2(fileno $stderr, 2);
    POSIX::dup2(fileno $input, 3) if $input;
    become_program();
}

sub become_program {
    $SIG{$_} = 'DEFAULT' for grep { !/^(?:KILL|STOP|__)/ } keys %SIG;
    POSIX::sigprocmask(POSIX::SIG_SETMASK(), POSIX::SigSet->new);
    %ENV = map { split /=/, $_, 2 } @{ $request{variable} || [] };
    my @words = @{ $request{word} };
    { no warnings 'exec'; exec { $words[0] } @words }
    my $remedy = $! == POSIX::E2BIG() ? '; pass a value of over 128 KiB in a file' : '';
    print STDERR "$words[0] cannot be run: $!$remedy\n";
    POSIX::_exit(126);
}

# A pipe that gives these bytes. It has its own writer, so the program may read at any pace.
sub feed {
    my ($bytes) = @_;
    pipe my $reader, my $writer or die "cannot make a pipe: $!";
    if (fork_or_die()) {
        # Descriptor 3 is given up, since only a copy that `dup2` makes there outlasts `exec`.
        open my $copy, '<&', $reader or die "cannot copy a pipe: $!";
        return $copy;
    }
    close $reader;
    print {$writer} $bytes;
    close $writer;
    POSIX::_exit(0);
}

# A pipe, and not the log itself, which `> /dev/stderr` would open again and truncate.
sub open_stream {
    my ($is_kept) = @_;
    pipe my $reader, my $writer or die "cannot make a pipe: $!";
    push @streams, { reader => $reader, is_kept => $is_kept, unlogged => '' };
    return $writer;
}

sub supervise {
    my $has_concluded;
    until ($has_concluded && !@streams) {
        my $has_children = reap();
        $stop ||= begin_stop() if ($has_concluded || !has_finished()) && -e "$folder/stop";
        my $has_ended = $stop ? is_stopped($has_children) : has_finished();
        if ($has_ended && !$has_concluded++) {
            pump(0);
            conclude();
        }
        # Where orphans go to `init`, this alone reaches them.
        kill 'KILL', 0 if $has_ended && $stop;
        learn_secrets() if $adopted;
        pump($TICK_SECONDS) if @streams || !$has_concluded;
    }
}

# Output that is kept is whole only when all that the program started have closed it.
sub has_finished {
    return defined $status && !grep { $_->{is_kept} } @streams;
}

# Says whether any child is left.
sub reap {
    my $child;
    while (($child = waitpid -1, POSIX::WNOHANG()) > 0) {
        next if $child != $program;
        $status = $? & 127 ? 128 + ($? & 127) : $? >> 8;
        # What it started would otherwise run on beside the next try.
        kill 'KILL', map { $_->{id} } descendants() if $adopted && $? & 127 && !$stop;
    }
    return $child == 0;
}

sub conclude {
    log_masked($_, 1) for @streams;
    unlink @{ $request{erased} || [] };
    # The status of a program that was cut short is no verdict on its work, even if it is 0. A machine
    # that shuts down cuts it short too, with a TERM for every process.
    return if $stop || $was_signalled && $status == 128 + POSIX::SIGTERM();
    save('stdout', concealed($kept)) if $keeps ne 'nothing';
    save('exit', "$status\n");
}

# Stopping

sub begin_stop {
    my @all = descendants();
    kill 'TERM', 0, map { $_->{id} } grep { $_->{group} != getpgrp } @all;
    return { began => seconds(), handlers => { map { $_->{id} => $_->{handles_term} } @all } };
}

# Kills what has had its time, and says whether nothing more is to be waited for.
sub is_stopped {
    my ($has_children) = @_;
    my $waited = seconds() - $stop->{began};
    return 1 if !$has_children && !@streams;
    return 0 if $waited < $short_grace;
    my @left = map { $_->{id} } descendants();
    return 0 if $waited < $long_grace && grep { $stop->{handlers}{$_} } @left;
    # A process of another user's cannot be killed, and is not waited for.
    return !kill 'KILL', @left;
}

sub descendants {
    my %children;
    push @{ $children{ $_->{parent} } }, $_ for -d '/proc/self' ? read_proc() : ask_ps();
    my @found = @{ delete $children{$$} || [] };
    for (my $next = 0; $next < @found; $next++) {
        push @found, @{ delete $children{ $found[$next]{id} } || [] };
    }
    return @found;
}

sub read_proc {
    my @all;
    opendir my $processes, '/proc' or return;
    for my $id (grep { /^\d+$/ } readdir $processes) {
        open my $file, '<', "/proc/$id/stat" or next;
        my ($after_name) = (do { local $/; <$file> } // '') =~ /.*\) (.*)/s or next;
        my ($parent, $group, $handled) = (split ' ', $after_name)[ 1, 2, 31 ];
        my $handles_term = $handled >> (POSIX::SIGTERM() - 1) & 1;
        push @all, { id => $id, parent => $parent, group => $group, handles_term => $handles_term };
    }
    return @all;
}

# macOS does not say which processes handle TERM, so all get the longer grace.
sub ask_ps {
    my $ps = open my $lines, '-|', qw(/bin/ps -A -o pid= -o ppid= -o pgid=) or return;
    my @rows = grep { $_->[0] != $ps } map { [split] } <$lines>;
    return map { +{ id => $_->[0], parent => $_->[1], group => $_->[2], handles_term => 1 } } @rows;
}

# By a clock that is never set back.
sub seconds {
    return (POSIX::times())[0] / POSIX::sysconf(POSIX::_SC_CLK_TCK());
}

# Output

# Takes what each stream has, after waiting up to this long for any to have something.
sub pump {
    my ($patience) = @_;
    my $ready = '';
    vec($ready, fileno $_->{reader}, 1) = 1 for @streams;
    return if select($ready, undef, undef, $patience) <= 0;
    for my $stream (grep { vec $ready, fileno $_->{reader}, 1 } @streams) {
        my $count = sysread($stream->{reader}, my $bytes, $READ_BYTES) // next;
        learn_secrets() if $adopted;
        keep($bytes) if $stream->{is_kept};
        $stream->{unlogged} .= $bytes;
        $stream->{is_closed} = $count == 0;
        log_masked($stream, $stream->{is_closed});
    }
    @streams = grep { !$_->{is_closed} } @streams;
}

# The program tells of a secret before it can print it.
sub learn_secrets {
    1 while sysread $adopted, $told, $READ_BYTES, length $told;
    my @secrets = split /\0/, $told, -1;
    $told = pop(@secrets) // '';
    return if !@secrets;
    push @masked, grep { length } @secrets;
    $masked_pattern = masked_pattern();
}

sub masked_pattern {
    return any_of(
        (map { quotemeta } longest_first(@masked)),
        (map { "(?<![A-Za-z0-9])\Q$_\E(?![A-Za-z0-9])" } @{ $request{masked_alone} || [] }),
    );
}

# Of what is too long, just enough is kept to show that it is.
sub keep {
    my ($bytes) = @_;
    $kept .= $bytes;
    substr($kept, 0, rindex($kept, "\n", length($kept) - 2) + 1, '')
      if $keeps eq 'last_line' && length $kept > 1;
    substr($kept, $kept_bytes_max, -1, '') if length $kept > $kept_bytes_max + 1;
}

sub concealed {
    my ($text) = @_;
    return '*' x length $text if length $text > $kept_bytes_max;
    my %stand_ins = @{ $request{stand_in} };
    my $pattern = any_of(map { quotemeta } longest_first(keys %stand_ins));
    return $text =~ s/($pattern)/$stand_ins{$1}/gr;
}

# Logs a stream's bytes, but for any at the end that may yet turn out to be a secret.
sub log_masked {
    my ($stream, $is_all) = @_;
    my $text = $stream->{unlogged};
    my $end = $is_all ? length $text : unfinished_secret_at($text);
    my ($masked, $copied) = ('', 0);
    while ($text =~ /$masked_pattern/g && $-[0] < $end) {
        $masked .= substr($text, $copied, $-[0] - $copied) . $mask;
        $copied = $+[0];
    }
    $end = $copied if $copied > $end;
    $stream->{unlogged} = substr $text, $end;
    add_to_log($masked . substr($text, $copied, $end - $copied));
}

sub add_to_log {
    my ($text) = @_;
    print STDERR $text;
    $tail .= $text;
    substr($tail, 0, -$TAIL_BYTES, '') if length $tail > 2 * $TAIL_BYTES;
    return if ((stat STDERR)[7] // 0) <= $LOG_BYTES;
    my $end = substr $tail, -$TAIL_BYTES;
    truncate STDERR, $HEAD_BYTES;
    print STDERR "\n[musher] the log passed @{[ $LOG_BYTES >> 20 ]} MiB, so its middle is left out\n$end";
}

sub unfinished_secret_at {
    my ($text) = @_;
    my $earliest = length $text;
    for my $secret (@masked, @{ $request{masked_alone} || [] }) {
        my $at = length($text) - length $secret;
        while (($at = index $text, substr($secret, 0, 1), $at + 1) >= 0 && $at < $earliest) {
            $earliest = $at if index($secret, substr $text, $at) == 0;
        }
    }
    return $earliest;
}

sub longest_first {
    my @sorted = sort { length $b <=> length $a } @_;
    return @sorted;
}

sub any_of {
    my $choices = @_ ? join '|', @_ : '(*FAIL)';
    return qr/$choices/;
}

# The system

# The file is whole and durable, or it is not there.
sub save {
    my ($name, $bytes) = @_;
    my $draft = "$folder/$name.draft";
    sysopen my $file, $draft, O_WRONLY | O_CREAT | O_TRUNC, 0600 or die "cannot make $draft: $!";
    print {$file} $bytes and $file->flush and $file->sync or die "cannot write $draft: $!";
    rename $draft, "$folder/$name" or die "cannot rename $draft: $!";
    sync($folder);
}

sub sync {
    my ($path) = @_;
    open my $file, '<', $path or die "cannot open $path: $!";
    $file->sync or die "cannot sync $path: $!";
}

sub fork_or_die {
    return fork() // die "cannot start a process: $!";
}
